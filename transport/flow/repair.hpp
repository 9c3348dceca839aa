// Which packets a requester sends again to fill a gap, without going back N, and what that has
// shown of its peer.
//
// For lost requests it sends the first that is missing, and then the last in flight. A peer that
// keeps early packets acknowledges all up to its next gap. One that does not NAKs the very next
// PSN. Lost responses are asked for again, just those, which works with either peer.
#pragma once

#include "transport/flow/send_window.hpp"

namespace uroce::transport {

class Repair {
 public:
  enum class Kind : uint8_t { none, requests, probe, responses };

  // How many packets to send again for a NAK of `gap`, or 0 to go back N.
  uint32_t run_for(Sequence gap);
  // The packets from the oldest unanswered one up to `end`.
  void start(Kind kind, Sequence end, const SendWindow& window);
  // Sends the same again, as the peer still lacks them. It does so only a few times.
  bool repeat(const SendWindow& window);
  void cancel();
  void on_progress(Sequence acked) {
    if (kind_ != Kind::none) [[unlikely]]
      follow(acked);
  }

  bool is_pending() const { return next_ < end_ || wants_last_; }
  Kind kind() const { return kind_; }
  bool has_asked_for(Sequence response) const {
    return kind_ == Kind::responses && response < end_;
  }
  // A Read's responses from here on have come for one request only.
  Sequence asked_until() const { return asked_until_; }

  // What is still to be sent: these two bound the run, and then comes the last packet in flight.
  Sequence next() const { return next_; }
  Sequence end() const { return end_; }
  bool wants_last() const { return wants_last_; }
  void on_sent_before(Sequence end);
  // The last packet's request begins at `at`, and was sent unless the run had it.
  void on_last(Sequence at);

 private:
  void follow(Sequence acked);

  Sequence next_ = 0;
  Sequence end_ = 0;
  Sequence flight_end_ = 0;  // Of the packets that were in flight at the start.
  Sequence asked_until_ = 0;
  uint32_t run_ = 0;
  Kind kind_ = Kind::none;
  bool wants_last_ = false;
  bool has_skipped_some_ = false;  // Between the run and the last packet.
  bool peer_keeps_ = false;
  uint8_t repeats_ = 0;
  uint8_t gaps_to_go_back_ = 0;
};

}  // namespace uroce::transport
