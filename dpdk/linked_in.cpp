// What differs when DPDK and its drivers are linked into the program, as in the portable archive.
// It is no part of this folder's library.
#include <rte_interrupts.h>

#include "dpdk/eal.hpp"
#include "dpdk/memif_gate.hpp"

bool uroce::dpdk::has_only_virtual_drivers() { return true; }

extern "C" {

// EAL's definition replaces that of memif_gate.cpp, so the linker sends the calls here.
decltype(rte_intr_callback_unregister) __real_rte_intr_callback_unregister;
int __wrap_rte_intr_callback_unregister(const rte_intr_handle* handle,
                                        rte_intr_callback_fn callback, void* argument) {
  uroce::dpdk::MemifGate::on_departure();
  return __real_rte_intr_callback_unregister(handle, callback, argument);
}
}
