#include "dpdk/memif_gate.hpp"

#include <dlfcn.h>
#include <rte_interrupts.h>

#include <array>
#include <mutex>
#include <thread>

#include "dpdk/ethdev.hpp"

namespace uroce::dpdk {
namespace {

// For the hook below, which is not told the port. No lcore takes the mutex.
std::mutex gates_mutex;
std::array<MemifGate*, RTE_MAX_ETHPORTS> gates{};

}  // namespace

MemifGate::MemifGate(uint16_t port) : port_(port) {
  const std::lock_guard lock(gates_mutex);
  gates.at(port_) = this;
}

MemifGate::~MemifGate() {
  const std::lock_guard lock(gates_mutex);
  gates[port_] = nullptr;
}

void MemifGate::on_departure() {
  const std::lock_guard lock(gates_mutex);
  for (MemifGate* gate : gates) {
    if (gate == nullptr || is_link_up(gate->port_)) continue;
    ++gate->departures_;
    gate->wait_for_burst();
  }
}

void MemifGate::wait_for_burst() const {
  std::atomic_thread_fence(std::memory_order_seq_cst);
  while (in_burst_.load()) std::this_thread::sleep_for(std::chrono::microseconds(20));
}

}  // namespace uroce::dpdk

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
