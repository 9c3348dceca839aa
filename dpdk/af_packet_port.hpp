// An --iface: a port that shares its interface with the kernel, through a packet socket.
#pragma once

#include "common/fd.hpp"
#include "dpdk/af_packet.hpp"
#include "dpdk/ethdev.hpp"

namespace uroce::dpdk {

class AfPacketPort final : public EthdevPort {
 public:
  AfPacketPort(const PortOptions& options, Pool& pool);
  ~AfPacketPort() override;

  LinkStatus link() override;
  // The driver's own counter stays 0.
  uint64_t take_missed() override;

 private:
  struct Probed {
    uint16_t id;
    int socket;
    size_t ring_frames;
  };

  static Probed probe(const std::string& interface);
  AfPacketPort(const PortOptions& options, Pool& pool, const Probed& probed);
  void tune_socket(const std::optional<Mac>& extra_mac);
  void claim_udp_port();

  int socket_;  // The driver's.
  Fd udp_;
};

}  // namespace uroce::dpdk
