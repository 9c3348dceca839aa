// A --udp: a port on a UDP socket of the kernel, which needs no privilege. The kernel finds routes
// and neighbours, so the interface may be of any kind.
#pragma once

#include <atomic>

#include "dpdk/obstacle.hpp"
#include "dpdk/port.hpp"
#include "dpdk/udp_socket.hpp"

namespace uroce::dpdk {

class UdpPort final : public Port {
 public:
  UdpPort(const PortOptions& options, Pool& pool, const wire::CrcWay& crc);

  const std::string& driver() const override { return driver_; }
  unsigned queues() const override { return 1; }
  Queue& queue(unsigned /*index*/) override { return *queue_; }
  Mac mac() const override { return mac_; }
  uint32_t mtu() const override;
  const std::vector<std::string>& shortfalls() const override { return shortfalls_; }
  LinkStatus link() override;
  // A merged datagram counts as one.
  uint64_t take_missed() override;
  std::optional<uint32_t> socket_buffer() const override { return socket_.receive_buffer(); }

 private:
  const std::string driver_ = "udp";
  const std::vector<std::string> shortfalls_;
  const std::string interface_;
  const uint32_t buffer_;
  unsigned interface_index_;
  const UdpSocket socket_;
  const Mac mac_;
  std::atomic<bool> is_new_socket_ = false;
  uint32_t drops_ = 0;
  std::unique_ptr<Queue> queue_;
};

Obstacle port_4791_is_taken(const std::string& interface);

}  // namespace uroce::dpdk
