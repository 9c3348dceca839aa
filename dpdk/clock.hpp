// An lcore's clock, on DPDK's cycle counter. It needs the EAL.
#pragma once

#include "common/interpolated_clock.hpp"

namespace uroce::dpdk {

struct CycleCounter {
  static uint64_t ticks_per_second();
  static uint64_t ticks();
  static Time now() { return std::chrono::steady_clock::now(); }
};

using Clock = InterpolatedClock<CycleCounter>;

}  // namespace uroce::dpdk
