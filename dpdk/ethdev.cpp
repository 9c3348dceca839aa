#include "dpdk/ethdev.hpp"

#include <rte_bus_vdev.h>
#include <rte_dev.h>
#include <rte_errno.h>

#include <algorithm>

#include "dpdk/devargs.hpp"
#include "dpdk/eal.hpp"
#include "dpdk/handover.hpp"

namespace uroce::dpdk {
namespace {

// Returns the port, or a negative errno. `name` is for messages.
int make_vdev(const std::string& devargs, const std::string& name) {
  if (rte_eth_dev_count_total() >= RTE_MAX_ETHPORTS) {
    throw std::invalid_argument("cannot open " + name + ": DPDK is built for at most " +
                                std::to_string(RTE_MAX_ETHPORTS) +
                                " ports in a process. Give the rest to another daemon");
  }
  const size_t comma = devargs.find(',');
  const std::string wanted = devargs.substr(0, comma);
  const std::string arguments = comma == std::string::npos ? "" : devargs.substr(comma + 1);
  std::string device = wanted;
  for (unsigned twin = 1; port_of_device(device); ++twin)
    device = wanted + "_" + std::to_string(twin);
  // rte_dev_probe() would tell secondary processes too, and so DPDK 24.11's takes only 127 bytes.
  const int result = rte_vdev_init(device.c_str(), arguments.c_str());
  if (result != 0) return result > 0 ? -ENODEV : result;  // A name that no driver takes gives 1.
  const std::optional<uint16_t> port = port_of_device(device);
  if (!port) throw std::runtime_error(name + " is not an Ethernet device");
  return *port;
}

}  // namespace

size_t EthdevQueue::receive(std::span<nic::Frame> frames) {
  std::array<rte_mbuf*, nic::max_burst> mbufs;
  const auto wanted = static_cast<uint16_t>(std::min(frames.size(), mbufs.size()));
  const size_t count = rte_eth_rx_burst(port_, index_, mbufs.data(), wanted);
  for (size_t i = 0; i < count; ++i) {
    note_taken(mbufs[i]);
    // One that does not fit its first buffer stays cut short, and is refused as that.
    if (mbufs[i]->nb_segs > 1) [[unlikely]]
      rte_pktmbuf_linearize(mbufs[i]);
    frames[i] = {mbufs[i], rte_pktmbuf_mtod(mbufs[i], uint8_t*), mbufs[i]->data_len};
  }
  return count;
}

size_t EthdevQueue::transmit(std::span<const nic::Frame> frames) {
  std::array<rte_mbuf*, nic::max_burst> mbufs;
  const size_t count = std::min(frames.size(), mbufs.size());
  if (count == 0) return 0;  // DPDK 24.11's memif driver reads the first mbuf all the same.
  for (size_t i = 0; i < count; ++i) {
    mbufs[i] = static_cast<rte_mbuf*>(frames[i].buffer);
    mbufs[i]->pkt_len = frames[i].length;
    mbufs[i]->data_len = static_cast<uint16_t>(frames[i].length);
    note_given(mbufs[i]);
  }
  return rte_eth_tx_burst(port_, index_, mbufs.data(), static_cast<uint16_t>(count));
}

EthdevPort::EthdevPort(const PortOptions& options, uint16_t id, uint32_t default_mtu)
    : name_(options.name), id_(id), mtu_(options.mtu.value_or(default_mtu)) {
  check(rte_eth_dev_info_get(id_, &info_), "query");
  driver_ = info_.driver_name;
  rte_ether_addr own{};
  check(rte_eth_macaddr_get(id_, &own), "read the MAC address of");
  mac_ = options.mac.value_or(load<Mac>(&own));
}

LinkStatus EthdevPort::link() {
  rte_eth_link link{};
  if (rte_eth_link_get_nowait(id_, &link) != 0) return {};
  const uint32_t speed = link.link_speed == RTE_ETH_SPEED_NUM_UNKNOWN ? 0 : link.link_speed;
  return {link.link_status == RTE_ETH_LINK_UP, speed};
}

uint64_t EthdevPort::take_missed() {
  rte_eth_stats stats{};
  if (rte_eth_stats_get(id_, &stats) != 0) return 0;
  return stats.imissed - std::exchange(missed_, stats.imissed);
}

uint16_t EthdevPort::queues_up_to(unsigned wanted) const {
  const auto most = std::min<unsigned>({wanted, info_.max_rx_queues, info_.max_tx_queues});
  return static_cast<uint16_t>(std::max(most, 1U));
}

void EthdevPort::configure(uint16_t count, const rte_eth_conf& config) {
  check(rte_eth_dev_configure(id_, count, count, &config), "configure");
}

void EthdevPort::set_up_queues(uint16_t count, rte_mempool* rx_pool) {
  uint16_t rx = descriptors;
  uint16_t tx = descriptors;
  check(rte_eth_dev_adjust_nb_rx_tx_desc(id_, &rx, &tx), "size the queues of");
  const auto node = static_cast<unsigned>(rte_eth_dev_socket_id(id_));
  for (uint16_t index = 0; index < count; ++index) {
    check(rte_eth_rx_queue_setup(id_, index, rx, node, nullptr, rx_pool), "set up RX on");
    check(rte_eth_tx_queue_setup(id_, index, tx, node, nullptr), "set up TX on");
  }
}

// For neighbour discovery and UD groups. A driver that has no filter says ENOTSUP.
void EthdevPort::receive_all_multicast() {
  const int result = rte_eth_allmulticast_enable(id_);
  if (result != 0 && result != -ENOTSUP && rte_eth_promiscuous_enable(id_) != 0) {
    shortfalls_.emplace_back(
        "refuses to receive all multicast, so IPv6 peers may not find it. If it is a virtual "
        "function, its host must trust it");
  }
}

void EthdevPort::start() { check(rte_eth_dev_start(id_), "start"); }

void EthdevPort::bring_up(uint16_t count, rte_mempool* rx_pool, const rte_eth_conf& config) {
  configure(count, config);
  set_up_queues(count, rx_pool);
  receive_all_multicast();
  start();
}

void EthdevPort::add_plain_queues(uint16_t count) {
  for (uint16_t index = 0; index < count; ++index)
    queues_.push_back(std::make_unique<EthdevQueue>(id_, index));
}

void EthdevPort::close() {
  if (std::exchange(closed_, true)) return;
  rte_eth_dev_stop(id_);
  rte_eth_dev_close(id_);
}

void EthdevPort::check(int result, const char* step) const {
  if (result < 0) {
    throw std::runtime_error(std::string("cannot ") + step + " " + name_ + ": " +
                             rte_strerror(-result));
  }
}

bool is_link_up(uint16_t port) {
  rte_eth_link link{};
  return rte_eth_link_get_nowait(port, &link) == 0 && link.link_status == RTE_ETH_LINK_UP;
}

std::optional<uint16_t> find_port(const std::function<bool(const rte_eth_dev_info&)>& matches) {
  for (uint16_t id = rte_eth_find_next(0); id < RTE_MAX_ETHPORTS; id = rte_eth_find_next(id + 1)) {
    rte_eth_dev_info info{};
    if (rte_eth_dev_info_get(id, &info) == 0 && matches(info)) return id;
  }
  return std::nullopt;
}

std::optional<uint16_t> port_of_device(const std::string& name) {
  return find_port([&](const rte_eth_dev_info& info) {
    return info.device != nullptr && name == rte_dev_name(info.device);
  });
}

uint16_t make_own_vdev(const std::string& devargs, const std::string& name) {
  const int result = make_vdev(complete_vdev(devargs), name);
  if (result < 0) throw std::runtime_error("cannot open " + name + ": " + rte_strerror(-result));
  return static_cast<uint16_t>(result);
}

uint16_t make_users_vdev(const std::string& devargs, const std::string& hint) {
  const int result = make_vdev(complete_vdev(devargs), devargs);
  if (result >= 0) return static_cast<uint16_t>(result);
  const std::string driver = vdev_driver(devargs);
  if (has_only_virtual_drivers() && std::ranges::count(virtual_drivers, driver) == 0) {
    std::string known;
    for (const std::string_view name : virtual_drivers) known.append(" ").append(name);
    throw std::invalid_argument("the portable archive's uroce has no driver for \"" + devargs +
                                "\". It has these:" + known);
  }
  throw std::invalid_argument("DPDK cannot make the device \"" + devargs +
                              "\": check the driver's name and arguments" + hint);
}

}  // namespace uroce::dpdk
