#include "dpdk/clock.hpp"

#include <rte_cycles.h>

namespace uroce::dpdk {

uint64_t CycleCounter::ticks_per_second() { return rte_get_tsc_hz(); }

uint64_t CycleCounter::ticks() { return rte_get_tsc_cycles(); }

}  // namespace uroce::dpdk
