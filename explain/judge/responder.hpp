// Holds the answers to one stream of requests to a responder's rules.
//
// Between the point of capture and either end, frames may be lost, repeated and reordered. So the
// judge accuses only where no such mishap explains what it sees. It relies on one thing: a request
// passes the point of capture before its answer does. Where a capture is seen to miss requests, it
// draws nothing from their absence for a while.
#pragma once

#include "explain/findings.hpp"
#include "explain/judge/msn.hpp"

namespace uroce::explain {

class ResponderJudge {
 public:
  // `stream` is of `requester`, which has a peer.
  ResponderJudge(Flow& requester, Stream& stream, Findings& findings);

  void on_response(const Frame& frame, const Event& event);
  void on_repeat(const Request& request);
  // The messages so far are no longer known.
  void lose_count();
  // Reports what no later frame has cleared.
  void close();
  // Some request is known to have been executed.
  bool has_audited() const { return has_audited_; }

 private:
  // The response that is being judged. It draws one finding at most.
  struct Answer {
    const Frame& frame;
    const Event& event;
    Position position = 0;
    Request* request = nullptr;  // The one that takes its PSN.
    bool is_nak = false;
    bool is_fatal = false;
    bool has_msn = false;
    bool is_accused = false;

    // The last PSN that it acknowledges.
    Position through() const { return position - (is_nak ? 1 : 0); }
  };

  // A Read or an atomic that was acknowledged, while its own response has not been seen.
  struct Owed {
    Event request;
    uint8_t opcode = 0;                // Of the response that is due.
    std::optional<Event> plain_ack{};  // What came in its place.
  };

  struct Failure {
    Position position = 0;
    uint64_t requests = 0;  // The requester's frames, when the NAK passed.
    uint32_t msn = 0;
    uint8_t syndrome = 0;
  };

  // The NAKs for one gap, with nothing sent again between them.
  struct NakRun {
    Position position = 0;
    uint64_t repeats = 0;
    uint64_t naks = 0;
    uint64_t early = 0;  // Packets after the gap.
    Event latest{};
  };

  // responder.cpp
  Finding* accuse(Answer& answer, Rule rule, const Refusal& refusal, const Request* request);
  void note_miss(const Answer& answer);
  bool may_have_missed(const Answer& answer) const;
  bool may_be_part(const Request& request) const;
  void judge_unsent(Answer& answer);
  void audit(Answer& answer);
  void judge_executed(Answer& answer, const Request& request);
  void judge_gap(Answer& answer, Position missing, bool holds_message);
  void judge_msn(Answer& answer);
  void judge_nak(Answer& answer);
  void judge_sequence_nak(Answer& answer);
  void end_nak_run();

  // fit.cpp
  void judge_fit(Answer& answer);
  void judge_plain_ack(Answer& answer);
  void judge_read_response(Answer& answer);
  void judge_atomic_value(Answer& answer);
  void owe_response(const Request& request);

  Flow& requester_;
  Stream& stream_;
  Findings& findings_;
  const FrameNumber unheard_until_;  // Answers before it may have gone unjudged.

  Position audited_ = 0;  // All before it is executed, and counted in `messages_`.
  // Answers have come up to here for requests that the capture missed. What it has of those later
  // may be parts.
  Position heard_until_ = INT64_MIN;
  bool has_audited_ = false;
  uint32_t messages_ = 0;
  Position counts_from_ = INT64_MIN;  // Earlier requests' counts do not go with the ledger's.
  MsnLedger ledger_;
  // The MSN less the count, at the latest answer that acknowledged something new.
  std::optional<uint32_t> fresh_offset_;
  bool was_offset_of_read_ = false;
  bool is_offset_sure_ = false;  // A duplicate's answer, early in the capture, gives a wrong one.

  uint64_t fitting_acks_ = 0;
  uint64_t acks_ahead_ = 0;
  uint64_t latest_duplicate_ = 0;  // The ordinal of a repeated Write or Send.
  std::optional<Position> resumed_at_;
  std::optional<uint16_t> partition_;
  std::map<Position, Owed> owed_;
  std::optional<Failure> failure_;
  std::unique_ptr<NakRun> nak_run_;
  std::unique_ptr<NakRun> nak_for_each_;
  bool naks_once_ = false;
};

}  // namespace uroce::explain
