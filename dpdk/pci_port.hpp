// A PCI NIC that EAL has probed, with as many queues as it can spread frames over.
#pragma once

#include "dpdk/ethdev.hpp"

namespace uroce::dpdk {

class PciPort final : public EthdevPort {
 public:
  PciPort(const PortOptions& options, Pool& pool);

  int numa_node() const override { return std::max(rte_eth_dev_socket_id(id_), -1); }

 private:
  void fit_mtu(bool was_asked_for, rte_eth_rxmode& mode);
  uint16_t configure_queues(unsigned wanted, const rte_eth_conf& config);
  void take_mac();
};

}  // namespace uroce::dpdk
