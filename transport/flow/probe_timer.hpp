// Ends a silence after a few round trips, long before the ACK timeout would. It runs only for a
// while after a loss: on a clean link, silence means that the peer is off its core.
#pragma once

#include <algorithm>

#include "transport/tuning.hpp"

namespace uroce::transport {

class ProbeTimer {
 public:
  Time deadline() const { return at_; }

  void on_loss(Time now, const Tuning& tuning) { runs_until_ = now + tuning.loss_memory; }
  void on_progress() { left_ = most_probes; }
  // The wait stays doubled until the round trip is known again, as it may have grown.
  void on_round_trip() { doublings_ = 0; }
  void on_probe() {
    --left_;
    doublings_ = std::min<uint8_t>(doublings_ + 1, most_doublings);
  }
  // A peer that has let the ACK timeout pass gets no probes until it answers. But a full queue may
  // drop a lone packet as often as a QP has retries, so there each try gets two more chances.
  void on_timeout(bool is_congested) {
    left_ = is_congested ? 2 : 0;
    if (is_congested) doublings_ = 0;
  }

  void restart(Duration round_trip, Time now, const Tuning& tuning) {
    stop();
    if (now >= runs_until_ || left_ == 0 || round_trip == Duration{}) return;
    at_ = now + std::max(2 * round_trip, tuning.least_probe_wait) * (1 << doublings_);
  }
  void stop() { at_ = never; }

 private:
  static constexpr uint8_t most_probes = 8;
  static constexpr uint8_t most_doublings = 10;

  Time at_ = never;
  Time runs_until_{};
  uint8_t left_ = most_probes;
  uint8_t doublings_ = 0;
};

}  // namespace uroce::transport
