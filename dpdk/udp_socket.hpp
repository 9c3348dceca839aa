// The kernel's socket behind a --udp port: UDP port 4791 on one interface, for IPv4 and IPv6.
#pragma once

#include <netinet/in.h>

#include <functional>
#include <string>

#include "common/fd.hpp"
#include "common/refusal.hpp"

namespace uroce::dpdk {

// Either IP version's, as the socket of `family` takes and gives it.
union SocketAddress {
  static SocketAddress of(int family, const Ip& ip, uint16_t port);

  Ip ip() const;
  uint16_t port() const { return ntohs(v4.sin_port); }

  sockaddr_in6 v6;
  sockaddr_in v4;
};

class UdpSocket {
 public:
  // It holds a full window of the largest packets, with room to spare.
  static constexpr uint32_t wanted_buffer = 8 << 20;
  using Report = std::function<void(const Incident&)>;

  // Each of its two buffers is to hold `buffer` bytes, as the kernel counts them, or as many as
  // that allows. Throws std::system_error.
  UdpSocket(const std::string& interface, uint32_t buffer);

  // Throws std::system_error, with EADDRINUSE if another socket has the port.
  void bind() const;
  // This descriptor leads to the other's socket from now on. Other threads may be using it.
  void become(const UdpSocket& other) const;

  int fd() const { return fd_.get(); }
  uint32_t receive_buffer() const;
  // All that the kernel has ever dropped on their way into it.
  uint32_t drops() const;
  // Some datagrams have yet to leave the host.
  bool is_sending() const;
  // Reports the ICMP errors that have come, and returns how many. Each fails one call to send or
  // receive, whomever that call was for.
  size_t take_errors(const Report& report) const;
  // What the kernel knows of the path's MTU, or 0.
  uint32_t path_mtu(const Ip& destination) const;

 private:
  void set_ipv4_options() const;
  void set_ipv6_options() const;

  std::string interface_;
  int family_ = AF_INET6;  // AF_INET on a kernel with no IPv6.
  Fd fd_;
};

// How many packets of that RDMA MTU may be on their way to a socket with such a buffer, where
// `usual` may be to a port's ring.
uint32_t window_for_buffer(uint32_t usual, uint32_t buffer, uint32_t rdma_mtu);

}  // namespace uroce::dpdk
