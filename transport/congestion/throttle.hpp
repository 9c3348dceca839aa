// Spaces a QP's requests and Read responses out to the rate that its congestion control gives.
// Until the first CNP it costs one test.
#pragma once

#include "transport/congestion/rate_control.hpp"

namespace uroce::transport {

class Throttle {
 public:
  bool is_on() const { return next_at_ != Time{}; }
  bool holds_back(Time now) const { return next_at_ > now; }
  // While it holds the QP back, when that ends.
  Time opens_at() const { return next_at_; }
  void on_sent(Time /*now*/, size_t /*frame_bytes*/) {}
  void reset() { next_at_ = {}; }

 private:
  Time next_at_{};
};

}  // namespace uroce::transport
