#include "dpdk/udp_sender.hpp"

#include <netinet/udp.h>

#include <cstring>
#include <utility>

#include "transport/wire/icrc.hpp"
#include "transport/wire/packet.hpp"

namespace uroce::dpdk {
namespace {

MutableBytes ip_packet_of(const nic::Frame& frame) {
  return {frame.data + wire::ethernet_bytes, frame.length - wire::ethernet_bytes};
}

// Have they the same traffic class, hop limit and addresses?
bool go_one_way(Bytes a, Bytes b) {
  if (load<uint16_t>(&a[0]) != load<uint16_t>(&b[0])) return false;
  return wire::ip_header_bytes(a) == wire::ipv4_bytes
             ? a[8] == b[8] && std::memcmp(&a[12], &b[12], 8) == 0
             : std::memcmp(&a[7], &b[7], 33) == 0;
}

// Those that can leave with the first. Only the last segment of a datagram may be shorter.
size_t run_length(std::span<const nic::Frame> frames) {
  constexpr size_t most_segments = 64;
  const Bytes first = ip_packet_of(frames[0]);
  const size_t headers = wire::ip_header_bytes(first) + wire::udp_bytes;
  // With its Ethernet header, the whole must stay below 64 KiB, or the kernel cuts it up at once.
  size_t total = wire::ethernet_bytes + wire::vlan_bytes + first.size();
  size_t count = 1;
  for (const nic::Frame& frame : frames.first(std::min(frames.size(), most_segments)).subspan(1)) {
    const Bytes next = ip_packet_of(frame);
    if (next.size() > first.size() || !go_one_way(first, next)) break;
    total += next.size() - headers;
    if (total > UINT16_MAX) break;
    ++count;
    if (next.size() < first.size()) break;
  }
  return count;
}

template <class T>
void add_ancillary(msghdr& message, int level, int type, const T& value) {
  uint8_t* const end = static_cast<uint8_t*>(message.msg_control) + message.msg_controllen;
  store(end, cmsghdr{CMSG_LEN(sizeof value), level, type});
  store(end + CMSG_LEN(0), value);
  message.msg_controllen += CMSG_SPACE(sizeof value);
}

void add_ip_header(msghdr& message, const wire::Envelope& packet) {
  const int traffic_class = packet.traffic_class();
  if (packet.is_ipv4()) {
    const in_pktinfo source{0, load<in_addr>(packet.source.v4()), {}};
    add_ancillary(message, IPPROTO_IP, IP_PKTINFO, source);
    add_ancillary(message, IPPROTO_IP, IP_TOS, traffic_class);
    add_ancillary(message, IPPROTO_IP, IP_TTL, std::max<int>(packet.ip[8], 1));
  } else {
    const in6_pktinfo source{load<in6_addr>(&packet.source), 0};
    add_ancillary(message, IPPROTO_IPV6, IPV6_PKTINFO, source);
    add_ancillary(message, IPPROTO_IPV6, IPV6_TCLASS, traffic_class);
    add_ancillary(message, IPPROTO_IPV6, IPV6_HOPLIMIT, int{packet.ip[7]});
  }
}

}  // namespace

size_t UdpSender::send(std::span<const nic::Frame> frames) {
  refused_ = false;
  size_t done = 0;
  size_t alone_until = 0;
  while (done < frames.size()) {
    unsigned count = 0;
    for (size_t at = done; at < frames.size() && count < messages_.size(); ++count) {
      const auto rest = frames.subspan(at);
      const auto run = rest.first(can_segment_ && at >= alone_until ? run_length(rest) : 1);
      prepare(count, run, &segments_.at(at));
      at += run.size();
    }
    const int sent = send_prepared(count);
    for (int i = 0; i < sent; ++i) done += messages_[i].msg_hdr.msg_iovlen;
    if (sent > 0) continue;

    const int error = -sent;
    if (error == EAGAIN || error == ENOBUFS || error == ENOMEM) {
      // A queue that is full of our own datagrams will have room again.
      refused_ = error != EAGAIN && !socket_.is_sending();
      break;
    }
    if (const size_t segments = messages_[0].msg_hdr.msg_iovlen; segments > 1) {
      // Before Linux 6.11, an interface with no checksum offload cannot take segments.
      if (error == EIO) can_segment_ = false;
      alone_until = done + segments;
    } else {
      report_failure(frames[done++], error);
    }
  }
  return done;
}

// Gives the frame the header that it will have on the wire. An ICRC that a fault has made wrong
// stays as wrong.
void UdpSender::seal(const nic::Frame& frame, uint16_t id) const {
  const MutableBytes ip = ip_packet_of(frame);
  uint8_t* const icrc = &ip[ip.size() - wire::icrc_bytes];
  const uint32_t damage =
      frame.is_trusted() ? 0 : load<uint32_t>(icrc) ^ wire::compute_icrc(ip, crc_);
  const size_t header = wire::ip_header_bytes(ip);
  if (header == wire::ipv4_bytes) store_be16(&ip[wire::ipv4_id_at], id);
  store_be16(&ip[header], wire::roce_port);
  if (frame.icrc == nic::Icrc::for_rxe) return wire::seal_as_rxe_flush(ip, crc_);
  store(icrc, wire::compute_icrc(ip, crc_) ^ damage);
}

void UdpSender::prepare(size_t index, std::span<const nic::Frame> run, iovec* segments) {
  wire::Packet first;
  wire::parse(run[0].bytes(), first);
  const size_t headers = wire::ethernet_bytes + wire::ip_header_bytes(first.ip) + wire::udp_bytes;
  for (size_t i = 0; i < run.size(); ++i) {
    seal(run[i], static_cast<uint16_t>(i));
    segments[i] = {run[i].data + headers, run[i].length - headers};
  }
  auto& [to, control] = envelopes_[index];
  to = SocketAddress::of(first.is_ipv4() ? AF_INET : AF_INET6, first.destination, wire::roce_port);
  msghdr& message = messages_[index].msg_hdr;
  message = {&to, sizeof to, segments, run.size(), control.data(), 0, 0};
  add_ip_header(message, first);
  if (run.size() > 1)
    add_ancillary(message, SOL_UDP, UDP_SEGMENT, static_cast<uint16_t>(segments[0].iov_len));
}

// Returns how many datagrams have left, or minus the errno of the first.
int UdpSender::send_prepared(unsigned count) {
  // The first failure may be only the news of an ICMP error, even if that found no room to wait in.
  for (bool is_first = true;; is_first = false) {
    const int sent = sendmmsg(socket_.fd(), messages_.data(), count, 0);
    if (std::cmp_equal(sent, count)) return sent;
    const int error = errno;
    if (sent < 0 && (error == EAGAIN || error == ENOBUFS)) return -error;
    const bool has_news = socket_.take_errors(report_) != 0;
    if (sent > 0) return sent;
    if (!is_first) return has_news ? -EAGAIN : -error;
  }
}

[[gnu::cold]] void UdpSender::report_failure(const nic::Frame& frame, int error) const {
  wire::Packet packet;
  wire::parse(frame.bytes(), packet);
  const Refusal refusal =
      error == EMSGSIZE ? Refusal{.reason = Reason::exceeds_path_mtu,
                                  .expected = socket_.path_mtu(packet.destination)}
                        : Refusal{.reason = Reason::send_failed, .field = strerrordesc_np(error)};
  report_({.refusal = refusal,
           .packet = packet.id(),
           .peer = packet.destination,
           .address = packet.source,
           .outgoing = true});
}

}  // namespace uroce::dpdk
