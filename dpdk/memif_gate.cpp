#include "dpdk/memif_gate.hpp"

#include <dlfcn.h>
#include <rte_interrupts.h>

#include <thread>

void uroce::dpdk::MemifGate::wait_for_burst() {
  std::atomic_thread_fence(std::memory_order_seq_cst);
  while (in_burst_.load()) std::this_thread::sleep_for(std::chrono::microseconds(20));
}

// The driver offers no callback. It calls this after it has marked the port as disconnected, so
// that later bursts do nothing, and before it unmaps the rings. It is weak for the sake of
// the portable archive, where EAL's own definition is in the same link.
extern "C" [[gnu::weak]] int rte_intr_callback_unregister(const rte_intr_handle* handle,
                                                          rte_intr_callback_fn callback,
                                                          void* argument) {
  static auto* const next =
      reinterpret_cast<decltype(&rte_intr_callback_unregister)>(dlsym(RTLD_NEXT, __func__));
  uroce::dpdk::MemifGate::on_departure();
  return next(handle, callback, argument);
}
