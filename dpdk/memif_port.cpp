#include "dpdk/memif_port.hpp"

#include <rte_interrupts.h>
#include <sys/eventfd.h>

#include <mutex>
#include <semaphore>

#include "common/limits.hpp"
#include "dpdk/devargs.hpp"
#include "dpdk/memif_chains.hpp"

namespace uroce::dpdk {
namespace {

// For a port whose buffers may be smaller than a frame.
class ChainingMemifQueue final : public EthdevQueue {
 public:
  ChainingMemifQueue(MemifGate& gate, std::optional<uint32_t> own_buffer_bytes)
      : EthdevQueue(gate.port(), 0), gate_(gate), chains_(own_buffer_bytes) {}

  size_t receive(std::span<nic::Frame> frames) override {
    const MemifGate::Pass pass(gate_);
    if (!pass || !has_peer()) return 0;
    if (needs_chains_) frames = frames.first(chains_.prepare_to_receive(one_burst(frames.size())));
    return EthdevQueue::receive(frames);
  }

  size_t transmit(std::span<const nic::Frame> frames) override {
    const MemifGate::Pass pass(gate_);
    if (!pass || !has_peer()) return 0;
    frames = frames.first(one_burst(frames.size()));
    if (needs_chains_) frames = frames.first(chains_.prepare_to_send(frames));
    return EthdevQueue::transmit(frames);
  }

 private:
  static size_t one_burst(size_t frames) { return std::min(frames, nic::max_burst); }

  bool has_peer() {
    const unsigned departures = gate_.departures();
    if (departures_ == departures) [[likely]]
      return true;
    if (!is_link_up(port_)) return false;
    needs_chains_ = chains_.attach(port_);
    departures_ = departures;
    return true;
  }

  MemifGate& gate_;
  MemifChains chains_;
  std::optional<unsigned> departures_;  // The gate's count when the peer connected.
  bool needs_chains_ = false;
};

uint16_t make_memif(const std::string& devargs) {
  const bool has_sibling = find_port([](const rte_eth_dev_info& other) {
                             return vdev_driver(other.driver_name) == "memif";
                           }).has_value();
  return make_users_vdev(
      devargs, has_sibling ? ". Two memif ports of one role must differ in `socket` or `id`" : "");
}

// DPDK cannot end its interrupt thread, so that is given a callback that never returns. If the
// kernel has no descriptor or memory for it, the thread runs on.
void park_interrupt_thread() {
  static std::binary_semaphore parked(0);
  const auto park = [](void*) {
    parked.release();
    while (true) pause();
  };
  // The handle and its descriptor are DPDK's until the process ends.
  rte_intr_handle* handle = rte_intr_instance_alloc(RTE_INTR_INSTANCE_F_PRIVATE);
  if (handle != nullptr && rte_intr_fd_set(handle, eventfd(1, EFD_CLOEXEC)) == 0 &&
      rte_intr_type_set(handle, RTE_INTR_HANDLE_EXT) == 0 &&
      rte_intr_callback_register(handle, park, nullptr) == 0)
    parked.acquire();
}

}  // namespace

size_t MemifQueue::receive(std::span<nic::Frame> frames) {
  const MemifGate::Pass pass(gate_);
  return pass ? EthdevQueue::receive(frames) : 0;
}

size_t MemifQueue::transmit(std::span<const nic::Frame> frames) {
  const MemifGate::Pass pass(gate_);
  return pass ? EthdevQueue::transmit(frames) : 0;
}

MemifPort::MemifPort(const PortOptions& options, Pool& pool, uint16_t id)
    : EthdevPort(options, id, limits::link_mtu) {
  configure(1);
  set_up_queues(1, pool.native());
  receive_all_multicast();
}

MemifPort::MemifPort(const PortOptions& options, Pool& pool)
    : MemifPort(options, pool, make_memif(options.name)) {
  const std::optional<uint32_t> own = memif_client_buffer_bytes(name_);
  if (own.value_or(0) < limits::frame_bytes) {
    queues_.push_back(std::make_unique<ChainingMemifQueue>(gate_, own));
  } else {
    queues_.push_back(std::make_unique<MemifQueue>(gate_));
  }
  start();
}

// Closing is not safe beside DPDK's interrupt thread. When the peer leaves, that thread frees the
// same rings, with no lock. And the driver frees a server's listener but leaves it registered, so
// the thread would crash when the next port closes.
MemifPort::~MemifPort() {
  static std::once_flag once;
  std::call_once(once, park_interrupt_thread);
}

}  // namespace uroce::dpdk
