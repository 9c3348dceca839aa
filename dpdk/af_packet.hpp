// What DPDK's af_packet driver needs in order to share an interface with the kernel.
#pragma once

#include <memory>
#include <string>

#include "common/address.hpp"
#include "common/fd.hpp"
#include "dpdk/packet_ring.hpp"

namespace uroce::dpdk {

class AfPacket {
 public:
  // Checks the privilege and the interface. Then probe devargs(), and attach().
  explicit AfPacket(std::string interface);

  std::string devargs() const;
  // Tunes the driver's socket. With `mac`, frames for that address are received too.
  void attach(const std::optional<Mac>& mac, Pool& pool);

  int fd() const { return socket_; }
  // For the lcore.
  PacketRing& rings() const { return *rings_; }
  // Frames lost to a full ring since the last call. The driver's own counter stays 0.
  uint64_t take_missed() const;
  uint32_t speed_mbps() const;

 private:
  void claim_udp_port();

  std::string interface_;
  int socket_ = -1;  // The driver's.
  size_t ring_frames_ = 0;
  std::unique_ptr<PacketRing> rings_;
  Fd udp_;
};

}  // namespace uroce::dpdk
