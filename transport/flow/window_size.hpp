// How many packets a requester may have unanswered: what fits its peer's ring, and as many more as
// a long link holds. After a timeout or a burst of loss it is less, and grows back.
#pragma once

#include <algorithm>

#include "transport/flow/round_trip.hpp"
#include "transport/tuning.hpp"

namespace uroce::transport {

class WindowSize {
 public:
  uint32_t packets(const Tuning& tuning) const {
    return std::min(tuning.qp_window + on_link_, cap_ / parts);
  }
  // Those of them that are taken to be on their way, and not in any queue.
  uint32_t on_link() const { return on_link_; }

  // `in_flight` packets left during a round trip that took `latest`. The part of that time above
  // the least was spent in queues, and so was that part of the packets.
  void on_round_trip(uint64_t in_flight, Duration latest, const RoundTrip& measured,
                     const Tuning& tuning) {
    on_link_ = 0;
    if (measured.least() < tuning.long_link.round_trip ||
        measured.samples() < tuning.long_link.samples) {
      return;
    }
    const auto held = static_cast<uint64_t>(in_flight * measured.least() / latest);
    on_link_ = static_cast<uint32_t>(
        std::min<uint64_t>(tuning.long_link.gain * held, limits::long_window - tuning.qp_window));
  }

  // In each round trip the cap doubles up to the threshold, and gains a sixteenth beyond.
  void on_acknowledged(uint64_t count) {
    if (cap_ == no_cap) return;
    const uint64_t doubled = std::min<uint64_t>(cap_ + count * parts, threshold_);
    cap_ = static_cast<uint32_t>(std::min<uint64_t>(std::max(doubled, cap_ + count), no_cap));
  }
  void halve(const Tuning& tuning) {
    cap_ = threshold_ = std::max(packets(tuning) / 2, 1U) * parts;
  }
  void start_again(const Tuning& tuning) {
    halve(tuning);
    cap_ = parts;
  }

 private:
  static constexpr uint32_t parts = 16;  // The cap and the threshold count sixteenths of a packet.
  static constexpr uint32_t no_cap = limits::long_window * parts;

  uint32_t on_link_ = 0;
  uint32_t cap_ = no_cap;
  uint32_t threshold_ = no_cap;
};

}  // namespace uroce::transport
