#include "dpdk/vdev_ports.hpp"

#include <net/if.h>
#include <rte_errno.h>

#include <algorithm>

#include "common/limits.hpp"
#include "dpdk/devargs.hpp"
#include "dpdk/queue_watch.hpp"

namespace uroce::dpdk {
namespace {

class TapQueue final : public EthdevQueue {
 public:
  explicit TapQueue(uint16_t port)
      : EthdevQueue(port, 0), watch_(rte_eth_dev_rx_intr_ctl_q_get_fd(port, 0)) {}

  size_t transmit(std::span<const nic::Frame> frames) override {
    watch_.before_sending(frames.size());
    return EthdevQueue::transmit(frames);
  }
  Waking begin_sleep(Sleeper& sleeper) override { return watch_.begin_sleep(sleeper); }
  void end_sleep() override { watch_.end_sleep(); }
  bool can_wake() const override { return watch_.can_wake(); }

 private:
  QueueWatch watch_;
};

uint32_t default_mtu_of(const std::string& devargs) {
  const std::string driver = vdev_driver(devargs);
  const bool has_no_wire = driver == "null" || driver == "ring";
  return has_no_wire ? limits::link_mtu : RTE_ETHER_MTU;
}

// Two taps of one name would become two queues of one interface, and each get some of the frames.
// Two af_xdp ports would each put a program of their own on the interface.
uint16_t make_vdev_on_interface(const std::string& devargs) {
  const std::string driver = vdev_driver(devargs);
  const std::string interface = vdev_argument(devargs, "iface").value_or("");
  const unsigned index = if_nametoindex(interface.c_str());
  const auto has_it = [&](const rte_eth_dev_info& other) {
    return other.if_index == index && vdev_driver(other.driver_name) == driver;
  };
  if (index != 0 && find_port(has_it)) {
    throw std::invalid_argument("two " + driver + " ports cannot share the interface " + interface +
                                ": give each an `iface` of its own");
  }
  return make_users_vdev(devargs, ". It needs the privilege CAP_NET_ADMIN");
}

}  // namespace

PlainVdevPort::PlainVdevPort(const PortOptions& options, Pool& pool)
    : EthdevPort(options, make_users_vdev(options.name), default_mtu_of(options.name)) {
  bring_up(1, pool.native());
  add_plain_queues(1);
}

PcapPort::PcapPort(const PortOptions& options, Pool& pool)
    : EthdevPort(options, make_users_vdev(options.name), limits::link_mtu) {
  const uint16_t count = queues_up_to(options.queues);
  bring_up(count, pool.native());
  add_plain_queues(count);
}

TapPort::TapPort(const PortOptions& options, Pool& pool)
    : EthdevPort(options, make_vdev_on_interface(options.name), RTE_ETHER_MTU) {
  // A tap's own address belongs to the kernel's end of it.
  if (!options.mac) mac_.bytes[5] ^= 0x80;
  rte_eth_conf config{};
  config.intr_conf.rxq = 1;
  bring_up(1, pool.native(), config);
  queues_.push_back(std::make_unique<TapQueue>(id_));
}

XdpPort::XdpPort(const PortOptions& options)
    : EthdevPort(options, make_vdev_on_interface(options.name), xdp_mtu) {
  mtu_ = std::min(mtu_, xdp_mtu);
  constexpr unsigned buffers = 6144;  // The fill and completion rings hold 2048 each.
  constexpr unsigned smallest_page = 4096;
  xdp_pool.reset(rte_mempool_create(
      ("xdp" + std::to_string(id_)).c_str(), buffers, smallest_page - RTE_MEMPOOL_ALIGN, 0,
      sizeof(rte_pktmbuf_pool_private), rte_pktmbuf_pool_init, nullptr, rte_pktmbuf_init, nullptr,
      SOCKET_ID_ANY, RTE_MEMPOOL_F_NO_SPREAD | RTE_MEMPOOL_F_NO_IOVA_CONTIG));
  if (!xdp_pool) {
    throw std::runtime_error(std::string("cannot allocate af_xdp's buffers: ") +
                             rte_strerror(rte_errno));
  }
  bring_up(1, xdp_pool.get());
  add_plain_queues(1);
}

}  // namespace uroce::dpdk
