#include "cli/conform_port.hpp"

#include <linux/if_ether.h>
#include <linux/if_packet.h>
#include <netinet/in.h>

#include "common/printable.hpp"
#include "dpdk/kernel_link.hpp"
#include "dpdk/udp_socket.hpp"
#include "emulator/capture/pcapng.hpp"
#include "transport/wire/long_datagram.hpp"
#include "transport/wire/packet.hpp"

namespace uroce::cli {
namespace {

// With nothing on the port, the kernel would send an ICMP error for each answer. If the port is
// taken, it sends none anyway.
Fd hold_roce_port(const Ip& ip, unsigned link) {
  const int family = ip.is_v4() ? AF_INET : AF_INET6;
  Fd holder(::socket(family, SOCK_DGRAM | SOCK_CLOEXEC, 0), "cannot open a UDP socket");
  dpdk::SocketAddress address = dpdk::SocketAddress::of(family, ip, wire::roce_port);
  if (family == AF_INET6) address.v6.sin6_scope_id = link;
  const int failed =
      ::bind(holder.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address);
  return failed != 0 ? Fd() : std::move(holder);
}

Fd open_packet_socket(const emulator::KernelLink& link) {
  Fd socket(::socket(AF_PACKET, SOCK_RAW | SOCK_CLOEXEC, 0));
  if (!socket && errno == EPERM)
    throw std::runtime_error("conform needs CAP_NET_RAW for its packet socket: run it with sudo");
  if (!socket) throw_errno("cannot open a packet socket");
  const int fd = socket.get();
  const auto index = static_cast<int>(link.index);
  dpdk::size_buffer(fd, SO_RCVBUFFORCE, SO_RCVBUF, 8 << 20, "cannot size the socket's buffer");
  dpdk::set_option(fd, SOL_SOCKET, SO_SNDTIMEO, timeval{5, 0}, "cannot set the socket's timeout");
  // Neighbour solicitations go to a group.
  dpdk::set_option(fd, SOL_PACKET, PACKET_ADD_MEMBERSHIP, packet_mreq{index, PACKET_MR_ALLMULTI},
                   "cannot receive multicast");
  const sockaddr_ll address{AF_PACKET, htons(ETH_P_ALL), index};
  if (::bind(fd, reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0)
    throw_errno("cannot bind to " + link.name);
  return socket;
}

}  // namespace

ReportFile::ReportFile(const std::string& path) : path_(path), stream_(path, std::ios::binary) {
  if (!stream_)
    throw std::invalid_argument("cannot write " + printable(path) + ": " + std::strerror(errno));
}

void ReportFile::write(Bytes bytes) {
  stream_.write(reinterpret_cast<const char*>(bytes.data()), std::ssize(bytes));
  if (!stream_.flush()) throw_errno("cannot write " + printable(path_));
}

ConformPort::ConformPort(const ConformSetup& setup, const std::optional<std::string>& capture)
    : setup_(setup),
      socket_(open_packet_socket(setup.link)),
      buffer_(wire::longest_datagram_frame) {
  if (setup.settings.host_has_ip) udp_port_ = hold_roce_port(setup.settings.ip, setup.link.index);
  if (!capture) return;
  emulator::pcapng::Blocks blocks;
  emulator::pcapng::add_header(blocks);
  emulator::pcapng::add_interface(blocks, "conform", setup.link.name, 0);
  capture_.emplace(*capture).write(blocks);
}

void ConformPort::record(Bytes frame, bool outbound, std::string_view comment) {
  if (!capture_) return;
  emulator::pcapng::Blocks blocks;
  emulator::pcapng::add_packet(blocks, {.interface = 0,
                                        .time = std::chrono::system_clock::now().time_since_epoch(),
                                        .outbound = outbound,
                                        .data = frame,
                                        .original_length = static_cast<uint32_t>(frame.size()),
                                        .comment = comment});
  capture_->write(blocks);
}

void ConformPort::transmit(Bytes frame, std::string_view comment) {
  record(frame, true, comment);
  if (::send(fd(), frame.data(), frame.size(), 0) < 0)
    throw_errno("cannot send on " + setup_.link.name);
}

std::optional<Bytes> ConformPort::receive() {
  sockaddr_ll from{};
  socklen_t size = sizeof from;
  const ssize_t count = ::recvfrom(fd(), buffer_.data(), buffer_.size(), MSG_DONTWAIT,
                                   reinterpret_cast<sockaddr*>(&from), &size);
  if (count < 0 && errno == EAGAIN) return std::nullopt;
  if (count < 0) throw_errno("cannot receive on " + setup_.link.name);
  if (from.sll_pkttype == PACKET_OUTGOING) return Bytes();
  const Bytes frame(buffer_.data(), static_cast<size_t>(count));

  // The host's other traffic stays out of the capture.
  wire::Packet packet;
  wire::parse(frame, packet);
  const bool is_of_run =
      packet.ether_type == wire::ether_type::arp || packet.protocol == wire::ip_protocol::icmpv6 ||
      (packet.source == setup_.settings.peer && packet.destination == setup_.settings.ip &&
       packet.protocol != IPPROTO_TCP);
  if (is_of_run) record(frame, false, "");
  return frame;
}

unsigned ConformPort::take_drops() {
  tpacket_stats stats{};
  socklen_t size = sizeof stats;
  return getsockopt(fd(), SOL_PACKET, PACKET_STATISTICS, &stats, &size) == 0 ? stats.tp_drops : 0;
}

}  // namespace uroce::cli
