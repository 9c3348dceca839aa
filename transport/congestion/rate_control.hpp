// What a congestion control must do for one QP: turn CNPs, sent bytes and the time into a rate.
#pragma once

#include <optional>

#include "common/ids.hpp"

namespace uroce::transport {

// What is known of a QP's path. Each is 0 if nothing says.
struct PathFacts {
  uint64_t line_rate = 0;  // The most that the QP could send.
  Duration round_trip{};   // The least that its requests have taken.
};

// It has no timers of its own: each call first catches up with `now`. Rates are in bits a second.
class RateControl {
 public:
  virtual ~RateControl() = default;

  virtual void on_cnp(Time now, const PathFacts& path) = 0;
  virtual void on_sent(Time now, size_t bytes) = 0;
  virtual void on_time(Time now) = 0;

  // As of the last call. None while the QP may send as fast as it can.
  virtual std::optional<double> rate() const = 0;
  // While there is a rate, when time alone next changes it.
  virtual Time next_change() const = 0;
};

}  // namespace uroce::transport
