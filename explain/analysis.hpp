// Follows a capture's frames, one at a time, to its connections and findings.
#pragma once

#include "explain/findings.hpp"
#include "explain/flows.hpp"
#include "explain/splitter.hpp"
#include "transport/cm/message.hpp"

namespace uroce::explain {

struct Options {
  unsigned limit = 10;    // Findings kept for one reason on one flow.
  bool for_page = false;  // Keep timelines.
};

class Analysis {
 public:
  Analysis(Reader& reader, const Options& options);

  // The earlier flow of each connection; the other is its peer, if it has one.
  std::vector<const Flow*> connections() const;
  const Findings& findings() const { return findings_; }
  FrameCounts counts() const;
  const SplitCounts& split_counts() const { return splitter_.counts(); }
  uint64_t frames() const { return frames_; }
  Nanoseconds duration() const { return end_; }
  // What this capture cannot tell.
  const std::vector<std::string>& notes() const { return notes_; }
  const std::string& warning() const { return warning_; }

 private:
  // A CM exchange, under each side's address and communication id.
  struct Handshake {
    Flow* flow = nullptr;  // From that side.
    uint64_t transaction = 0;
    uint32_t sent = 0;  // A bit for each cm::Type.
    std::optional<Event> waiting{};
    uint32_t tries = 0;
    Nanoseconds since = 0;
  };

  // analysis.cpp
  void take(const Frame& frame);
  Event enter(Flow& flow, const Frame& frame);
  void report_framing(const Frame& frame, const Event& event, Flow* flow);
  void take_datagram(Flow& flow, const Frame& frame, const Event& event);
  Objection check_size(Flow& flow, const Frame& frame);
  void finish();
  void write_notes();
  void plot(Sample& sample, const Event& event, Position position) const;

  // requests.cpp
  void take_request(Flow& flow, const Frame& frame, Event& event);
  void start_stream(Flow& flow, const Frame& frame);
  void take_new_request(Flow& flow, const Frame& frame, const Event& event, Position position);
  void take_repeat(Flow& flow, const Frame& frame, Event& event, Request& earlier);
  void report_resend(Flow& flow, Event& event, const Request* earlier);
  Objection check_request(Flow& flow, const Frame& frame, Position position);
  void report_unanswered(Flow& flow, Nanoseconds end);
  void judge_silence(Flow& flow, const Event& event, const char* what, uint32_t tries,
                     Nanoseconds waited);

  // responses.cpp
  void take_response(Flow& flow, const Frame& frame, const Event& event);
  void take_read_response(Flow& flow, const Frame& frame, const Event& event, Stream* stream);
  void report_response_gap(Flow& flow, const Frame& frame, const Event& event, Stream* stream);
  void take_nak(Flow& flow, const Frame& frame, const Event& event, Stream* stream);
  void report_rnr_storm(Flow& flow, const Event& event);

  // handshakes.cpp
  bool take_cm(const Frame& frame);
  Handshake& handshake_for(const Frame& frame, const cm::Message& message);
  void advance(Handshake& own, const cm::Message& message, const Event& event);

  Options options_;
  Splitter splitter_;
  Decoder decoder_;
  Flows flows_;
  Findings findings_;
  std::map<std::tuple<cm::Id, Ip, Ip>, Handshake> handshakes_;
  Handshake anonymous_;  // For a message whose sender gives no id.
  size_t ladder_budget_ = 40'000;
  uint64_t frames_ = 0;
  Nanoseconds end_ = 0;
  uint64_t undecoded_ = 0;    // Frames of transports other than RC, UC and UD.
  uint64_t cm_cut_ = 0;       // CM messages whose fields the snap length cut off.
  uint64_t open_at_end_ = 0;  // Flows whose last requests may yet have been answered.
  std::vector<std::string> notes_;
  std::string warning_;
};

// causes.cpp: why the responder of `flow` may have sent this NAK. `request` may be unknown.
std::vector<PossibleCause> causes_of(uint8_t syndrome, const Request* request, const Flow* flow);

}  // namespace uroce::explain
