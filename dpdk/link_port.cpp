#include "dpdk/link_port.hpp"

#include <thread>

#include "dpdk/queue_watch.hpp"

namespace uroce::dpdk {
namespace {

// The peer rings this end's bell for what it sends once this end has said that it sleeps.
class LinkQueue final : public MemifQueue {
 public:
  LinkQueue(MemifGate& gate, Link& end) : MemifQueue(gate), end_(end), bell_(end.bell_fd()) {}

  size_t transmit(std::span<const nic::Frame> frames) override {
    const size_t sent = MemifQueue::transmit(frames);
    if (sent != 0) end_.ring_peer();
    return sent;
  }
  Waking begin_sleep(Sleeper& sleeper) override {
    end_.set_asleep(true);
    return bell_.begin_sleep(sleeper) == Waking::never ? Waking::never : Waking::after_another_pass;
  }
  void end_sleep() override {
    bell_.end_sleep();
    end_.set_asleep(false);
  }
  bool can_wake() const override { return bell_.can_wake(); }

 private:
  Link& end_;
  QueueWatch bell_;
};

}  // namespace

LinkPort::LinkPort(const PortOptions& options, Pool& pool)
    : LinkEnd{Link(options.name)},
      MemifPort(options, pool, make_own_vdev(end.devargs(), options.name)) {
  queues_.push_back(std::make_unique<LinkQueue>(gate_, end));
  if (end.is_first()) {
    start();
    return;
  }
  gate_.shut();
  for (int tries = 0; tries < 1000 && !is_link_up(id_); ++tries) {
    if (tries % 100 == 0) connect();
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

// A memif client connects only as its port starts.
void LinkPort::connect() {
  if (!end.server_is_listening()) return;
  gate_.shut();
  if (std::exchange(started_, false)) rte_eth_dev_stop(id_);
  started_ = rte_eth_dev_start(id_) == 0;
  if (started_) gate_.open();
}

LinkStatus LinkPort::link() {
  if (const auto now = std::chrono::steady_clock::now();
      !end.is_first() && !is_link_up(id_) && now >= next_connect_) {
    next_connect_ = now + std::chrono::milliseconds(500);
    connect();
  }
  return MemifPort::link();
}

}  // namespace uroce::dpdk
