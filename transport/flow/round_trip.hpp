// Measures how long a requester's packets take to be answered, one packet at a time.
#pragma once

#include <algorithm>
#include <optional>

#include "transport/flow/send_window.hpp"

namespace uroce::transport {

class RoundTrip {
 public:
  struct Sample {
    Duration time;
    bool is_of_repair;
  };

  // Zero until something is known.
  Duration usual() const { return usual_; }
  Duration least() const { return least_; }
  uint64_t samples() const { return samples_; }

  // The packet before `end` has just left, and asks for an answer.
  void on_sent(Sequence end, Time now) {
    if (timed_end_ == no_packet && end > first_tries_from_) start(end, now, false);
  }
  // The same for one whose earlier try is known to be lost.
  void on_repair(Sequence end, Time now) { start(end, now, true); }
  // Those before `sent` may be sent twice, and an answer would not tell to which try it belongs.
  void distrust(Sequence sent) {
    timed_end_ = no_packet;
    first_tries_from_ = sent;
  }
  // A sign of loss is an answer too, and serves until there is a better one.
  void guess(Time now) {
    if (usual_ == Duration{} && timed_end_ != no_packet) usual_ = since_start(now);
  }

  std::optional<Sample> on_acknowledged(Sequence before, Time now) {
    if (before < timed_end_) return std::nullopt;
    timed_end_ = no_packet;
    const Duration time = since_start(now);
    usual_ = usual_ == Duration{} ? time : usual_ + (time - usual_) / 8;
    if (!is_of_repair_) least_ = samples_++ == 0 ? time : std::min(least_, time);
    return Sample{time, is_of_repair_};
  }

 private:
  void start(Sequence end, Time now, bool is_of_repair) {
    timed_end_ = end;
    started_at_ = now;
    is_of_repair_ = is_of_repair;
  }
  Duration since_start(Time now) const { return std::max(now - started_at_, Duration{1}); }

  Sequence timed_end_ = no_packet;
  Sequence first_tries_from_ = 0;
  Time started_at_{};
  Duration usual_{};
  Duration least_{};
  uint64_t samples_ = 0;
  bool is_of_repair_ = false;
};

}  // namespace uroce::transport
