#include "dpdk/pci_port.hpp"

#include <algorithm>

#include "common/limits.hpp"
#include "dpdk/pci.hpp"

namespace uroce::dpdk {
namespace {

// DPDK names the device as EAL's argument spelled it, or by its address in full.
uint16_t port_of_nic(const std::string& devargs) {
  const PciDevice nic(devargs);
  if (const auto port = port_of_device(devargs.substr(0, devargs.find(',')))) return *port;
  if (const auto port = port_of_device(nic.address())) return *port;
  throw std::runtime_error(nic.explain_failed_probe().text());
}

}  // namespace

PciPort::PciPort(const PortOptions& options, Pool& pool)
    : EthdevPort(options, port_of_nic(options.name), RTE_ETHER_MTU) {
  rte_eth_conf config{};
  fit_mtu(options.mtu.has_value(), config.rxmode);
  const uint16_t count = configure_queues(options.queues, config);
  if (config.rxmode.mtu > RTE_ETHER_MTU) {  // Some drivers tell the NIC only when asked this way.
    const int result = rte_eth_dev_set_mtu(id_, static_cast<uint16_t>(config.rxmode.mtu));
    if (result != -ENOTSUP) check(result, "set the MTU of");
  }
  set_up_queues(count, pool.native());
  if (options.mac) take_mac();
  receive_all_multicast();
  start();
  add_plain_queues(count);
}

// Lowers the MTU to what both the NIC and our buffers take.
void PciPort::fit_mtu(bool was_asked_for, rte_eth_rxmode& mode) {
  const auto most =
      std::min<uint32_t>({limits::link_mtu, info_.max_mtu,
                          info_.max_rx_pktlen - RTE_ETHER_HDR_LEN - RTE_ETHER_CRC_LEN});
  if (was_asked_for && most < std::min(mtu_, limits::link_mtu)) {
    shortfalls_.push_back("takes an MTU of at most " + std::to_string(most) + ", not " +
                          std::to_string(mtu_));
  }
  mtu_ = std::min(mtu_, most);
  // Not every NIC takes a small MTU, and the lcores enforce it anyway.
  mode.mtu = std::clamp<uint32_t>(RTE_ETHER_MTU, mtu_, most);
  // Some round a buffer down to 4096 bytes, and then need two for a full frame.
  if (mtu_ > RTE_ETHER_MTU) mode.offloads = info_.rx_offload_capa & RTE_ETH_RX_OFFLOAD_SCATTER;
}

// Returns how many queues there are. A NIC may advertise more than it grants, or take only a power
// of two.
uint16_t PciPort::configure_queues(unsigned wanted, const rte_eth_conf& config) {
  const uint64_t spread = info_.flow_type_rss_offloads & (RTE_ETH_RSS_IP | RTE_ETH_RSS_UDP);
  rte_eth_conf with_rss = config;
  with_rss.rxmode.mq_mode = RTE_ETH_MQ_RX_RSS;
  with_rss.rx_adv_conf.rss_conf.rss_hf = spread;
  for (uint16_t count = spread != 0 ? queues_up_to(wanted) : 1; count > 1; --count) {
    if (rte_eth_dev_configure(id_, count, count, &with_rss) >= 0) return count;
  }
  configure(1, config);
  return 1;
}

void PciPort::take_mac() {
  auto wanted = load<rte_ether_addr>(&mac_);
  if (rte_eth_dev_default_mac_addr_set(id_, &wanted) != 0)
    check(rte_eth_promiscuous_enable(id_), "receive another MAC address on");
}

}  // namespace uroce::dpdk
