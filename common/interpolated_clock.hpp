// The steady clock for a polling loop. Reading the system's is a system call where the kernel
// distrusts the CPU's cycle counter, as in many VMs, so between two readings this one counts
// cycles. A counter that jumps makes it wrong by at most `longest_estimate`.
#pragma once

#include <algorithm>

#include "common/ids.hpp"

namespace uroce {

// A Source has ticks_per_second(), ticks() and now().
template <class Source>
class InterpolatedClock {
 public:
  static constexpr Duration longest_estimate = std::chrono::microseconds(500);

  explicit InterpolatedClock(Source source = {}) : source_(source) { synchronize(); }

  // It never goes back.
  Time now() {
    const uint64_t passed = source_.ticks() - base_ticks_;
    if (passed >= most_ticks_) {
      synchronize();
    } else {
      latest_ = std::max(latest_, base_ + Duration(passed * scaled_tick_ / scale));
    }
    return latest_;
  }

  // Due after a sleep, in which the counter may have stood still.
  void synchronize() {
    const uint64_t before = source_.ticks();
    base_ = source_.now();
    base_ticks_ = source_.ticks();
    // If the thread was interrupted here, the two do not belong together: use no estimate.
    if (base_ticks_ - before > most_ticks_ / 10) base_ticks_ -= most_ticks_;
    latest_ = std::max(latest_, base_);
  }

 private:
  static constexpr uint64_t scale = 1 << 24;

  Source source_;
  const uint64_t scaled_tick_ = scale * std::nano::den / source_.ticks_per_second();
  const uint64_t most_ticks_ = scale * longest_estimate.count() / scaled_tick_;
  uint64_t base_ticks_ = 0;
  Time base_{};
  Time latest_{};
};

}  // namespace uroce
