#include "dpdk/udp_socket.hpp"

#include <linux/errqueue.h>
#include <linux/sock_diag.h>
#include <linux/sockios.h>
#include <netinet/udp.h>
#include <sys/ioctl.h>

#include <algorithm>
#include <cstring>

#include "common/limits.hpp"
#include "dpdk/kernel_link.hpp"
#include "transport/wire/inet.hpp"
#include "transport/wire/opcode.hpp"

namespace uroce::dpdk {
namespace {

int bind_to_interface(int socket, const std::string& name) {
  return setsockopt(socket, SOL_SOCKET, SO_BINDTODEVICE, name.data(),
                    static_cast<socklen_t>(name.size()));
}

template <class T>
T option_of(int socket, int level, int name) {
  T value{};
  socklen_t size = sizeof value;
  getsockopt(socket, level, name, &value, &size);
  return value;
}

// An entry of the socket's queue of errors.
struct IcmpError {
  sock_extended_err error;
  SocketAddress sender;
};

std::optional<IcmpError> icmp_error_in(msghdr& message) {
  for (cmsghdr* part = CMSG_FIRSTHDR(&message); part != nullptr;
       part = CMSG_NXTHDR(&message, part)) {
    if (part->cmsg_type != (part->cmsg_level == IPPROTO_IP ? IP_RECVERR : IPV6_RECVERR)) continue;
    IcmpError found{};
    std::memcpy(&found, CMSG_DATA(part), std::min(sizeof found, part->cmsg_len - CMSG_LEN(0)));
    if (found.error.ee_origin != SO_EE_ORIGIN_LOCAL) return found;
  }
  return std::nullopt;
}

}  // namespace

SocketAddress SocketAddress::of(int family, const Ip& ip, uint16_t port) {
  SocketAddress address{};
  if (family == AF_INET) {
    address.v4 = {AF_INET, htons(port), load<in_addr>(ip.v4()), {}};
  } else {
    address.v6 = {AF_INET6, htons(port), 0, load<in6_addr>(&ip), 0};
  }
  return address;
}

Ip SocketAddress::ip() const {
  return v4.sin_family == AF_INET ? Ip::from_v4(&v4.sin_addr) : Ip::from_v6(&v6.sin6_addr);
}

UdpSocket::UdpSocket(const std::string& interface, uint32_t buffer)
    : interface_(interface), fd_(socket(family_, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0)) {
  if (fd_) {
    set_ipv6_options();
  } else {
    family_ = AF_INET;
    fd_ = Fd(socket(family_, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0),
             "cannot open a UDP socket");
  }
  set_ipv4_options();
  if (bind_to_interface(fd(), interface) != 0) throw_errno("cannot bind a socket to " + interface);
  set_option(fd(), SOL_UDP, UDP_GRO, 1, "cannot receive merged datagrams");
  for (const int option : {SO_RCVBUF, SO_SNDBUF})  // The kernel doubles what it is asked for.
    set_option(fd(), SOL_SOCKET, option, buffer / 2, "cannot size the socket's buffers");
}

// With DF on a socket that is not connected, the segments of each send have the ids 0, 1, 2...
void UdpSocket::set_ipv4_options() const {
  set_option(fd(), IPPROTO_IP, IP_MTU_DISCOVER, IP_PMTUDISC_DO, "cannot set the DF flag");
  set_option(fd(), IPPROTO_IP, IP_MULTICAST_LOOP, 0, "cannot keep multicast from looping back");
  // Other sockets join the groups. An IPv6 socket has this off at first.
  set_option(fd(), IPPROTO_IP, IP_MULTICAST_ALL, 1, "cannot receive multicast");
  for (const int option : {IP_PKTINFO, IP_RECVTOS, IP_RECVTTL, IP_RECVERR})
    set_option(fd(), IPPROTO_IP, option, 1, "cannot ask for a datagram's IPv4 header");
}

void UdpSocket::set_ipv6_options() const {
  set_option(fd(), IPPROTO_IPV6, IPV6_V6ONLY, 0, "cannot share a socket with IPv4");
  set_option(fd(), IPPROTO_IPV6, IPV6_MTU_DISCOVER, IPV6_PMTUDISC_DO, "cannot forbid fragments");
  set_option(fd(), IPPROTO_IPV6, IPV6_MULTICAST_LOOP, 0, "cannot keep multicast from looping back");
  for (const int option : {IPV6_RECVPKTINFO, IPV6_RECVTCLASS, IPV6_RECVHOPLIMIT, IPV6_RECVERR})
    set_option(fd(), IPPROTO_IPV6, option, 1, "cannot ask for a datagram's IPv6 header");
  set_option(fd(), SOL_UDP, UDP_NO_CHECK6_RX, 1, "cannot take RoCE's UDP checksum of 0");
}

void UdpSocket::bind() const {
  const SocketAddress any = SocketAddress::of(family_, Ip{}, wire::roce_port);
  if (::bind(fd(), reinterpret_cast<const sockaddr*>(&any), sizeof any) != 0)
    throw_errno("cannot take UDP port 4791 on " + interface_);
}

void UdpSocket::become(const UdpSocket& other) const {
  if (dup3(other.fd(), fd(), O_CLOEXEC) < 0) throw_errno("cannot replace the UDP socket");
}

uint32_t UdpSocket::receive_buffer() const {
  return option_of<uint32_t>(fd(), SOL_SOCKET, SO_RCVBUF);
}

uint32_t UdpSocket::drops() const {
  return option_of<std::array<uint32_t, SK_MEMINFO_VARS>>(fd(), SOL_SOCKET,
                                                          SO_MEMINFO)[SK_MEMINFO_DROPS];
}

bool UdpSocket::is_sending() const {
  int bytes = 0;
  return ioctl(fd(), SIOCOUTQ, &bytes) == 0 && bytes != 0;
}

size_t UdpSocket::take_errors(const Report& report) const {
  constexpr size_t most = 64;  // The rest fail a later call.
  size_t count = 0;
  for (size_t tries = 0; tries < most; ++tries) {
    SocketAddress peer{};
    std::array<uint8_t, wire::bth_bytes> bth;  // An ICMP error quotes the datagram's start.
    iovec quoted{bth.data(), bth.size()};
    alignas(cmsghdr) std::array<uint8_t, 512> control;
    msghdr message{&peer, sizeof peer, &quoted, 1, control.data(), control.size(), 0};
    const ssize_t length = recvmsg(fd(), &message, MSG_ERRQUEUE);
    if (length < 0) break;
    const std::optional<IcmpError> icmp = icmp_error_in(message);
    if (!icmp) continue;
    ++count;
    const auto error = static_cast<int>(icmp->error.ee_errno);
    Incident incident{.refusal = error == EMSGSIZE ? Refusal{.reason = Reason::exceeds_path_mtu,
                                                             .expected = icmp->error.ee_info}
                                                   : Refusal{.reason = Reason::peer_unreachable,
                                                             .field = strerrordesc_np(error)},
                      .peer = peer.ip(),
                      .address = icmp->sender.ip(),
                      .outgoing = true};
    if (length == bth.size()) incident.packet = PacketId{bth[0], Psn(load_be32(&bth[8]))};
    report(incident);
  }
  return count;
}

// Only a connected socket tells.
uint32_t UdpSocket::path_mtu(const Ip& destination) const {
  const int family = destination.is_v4() ? AF_INET : AF_INET6;
  const Fd probe(socket(family, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  const SocketAddress to = SocketAddress::of(family, destination, wire::roce_port);
  if (bind_to_interface(probe.get(), interface_) != 0 ||
      connect(probe.get(), reinterpret_cast<const sockaddr*>(&to), sizeof to) != 0)
    return 0;
  return family == AF_INET ? option_of<uint32_t>(probe.get(), IPPROTO_IP, IP_MTU)
                           : option_of<uint32_t>(probe.get(), IPPROTO_IPV6, IPV6_MTU);
}

// A lone datagram is charged for the next power of two above its size with the kernel's notes, and
// for a record. Half of the buffer is for the peer's requests, and half for its responses.
uint32_t window_for_buffer(uint32_t usual, uint32_t buffer, uint32_t rdma_mtu) {
  const uint32_t charge = std::max(2 * rdma_mtu, 1024U) + 256;
  const uint32_t most = usual * std::min(limits::mtu / rdma_mtu, limits::window_scale);
  return std::clamp(buffer / charge / 2, 1U, most);
}

}  // namespace uroce::dpdk
