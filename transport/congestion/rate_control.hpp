// What a congestion control must do for one QP: turn CNPs, sent bytes and the time into a rate.
#pragma once

#include "common/ids.hpp"

namespace uroce::transport {

class RateControl {
 public:
  virtual ~RateControl() = default;

  // `line_rate` is the most that the QP could send. Rates are in bits a second.
  virtual void on_cnp(Time now, double line_rate) = 0;
  virtual void on_sent(Time now, size_t bytes) = 0;
  // None once the QP may send as fast as it can.
  virtual std::optional<double> rate() const = 0;
};

}  // namespace uroce::transport
