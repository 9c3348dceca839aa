#include "dpdk/memif_port.hpp"

#include <rte_alarm.h>

#include <future>

#include "common/limits.hpp"
#include "dpdk/devargs.hpp"
#include "dpdk/handover.hpp"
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

// Returns when `work` is done. If DPDK can set no alarm, the calling thread does it.
void on_interrupt_thread(const std::function<void()>& work) {
  using Task = std::packaged_task<void()>;
  Task task(work);
  const std::future<void> done = task.get_future();
  const auto run = [](void* pending) {
    note_taken(pending);
    Task(std::move(*static_cast<Task*>(pending)))();
  };
  note_given(&task);
  if (rte_eal_alarm_set(1, run, &task) != 0) task();
  done.wait();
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
    : EthdevPort(options, id, limits::link_mtu), gate_(std::make_unique<MemifGate>(id)) {
  configure(1);
  set_up_queues(1, pool.native());
  receive_all_multicast();
}

MemifPort::MemifPort(const PortOptions& options, Pool& pool)
    : MemifPort(options, pool, make_memif(options.name)) {
  const std::optional<uint32_t> own = memif_client_buffer_bytes(name_);
  if (own.value_or(0) < limits::frame_bytes) {
    queues_.push_back(std::make_unique<ChainingMemifQueue>(*gate_, own));
  } else {
    queues_.push_back(std::make_unique<MemifQueue>(*gate_));
  }
  start();
}

// The driver frees the rings with no lock, both here and on DPDK's interrupt thread when the peer
// leaves. A peer in this process has always just left, so that thread closes the port too.
MemifPort::~MemifPort() {
  gate_.reset();
  on_interrupt_thread([this] { close(); });
}

}  // namespace uroce::dpdk
