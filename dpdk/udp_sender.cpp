#include "dpdk/udp_sender.hpp"

#include <netinet/udp.h>

#include <cstring>

#include "transport/wire/icrc.hpp"
#include "transport/wire/packet.hpp"

namespace uroce::dpdk {
namespace {

MutableBytes ip_packet_of(const nic::Frame& frame) {
  return {frame.data + wire::ethernet_bytes, frame.length - wire::ethernet_bytes};
}

size_t ip_header_bytes(Bytes ip) { return ip[0] >> 4 == 4 ? wire::ipv4_bytes : wire::ipv6_bytes; }

// Have they the same traffic class, hop limit and addresses?
bool go_one_way(Bytes a, Bytes b) {
  if (load<uint16_t>(&a[0]) != load<uint16_t>(&b[0])) return false;
  return ip_header_bytes(a) == wire::ipv4_bytes
             ? a[8] == b[8] && std::memcmp(&a[12], &b[12], 8) == 0
             : std::memcmp(&a[7], &b[7], 33) == 0;
}

// Those that can leave with the first. Only the last segment of a datagram may be shorter.
size_t run_length(std::span<const nic::Frame> frames) {
  static_assert(nic::max_burst <= 64, "the kernel takes 64 segments");
  const Bytes first = ip_packet_of(frames[0]);
  const size_t headers = ip_header_bytes(first) + wire::udp_bytes;
  // With its Ethernet header, the whole must stay below 64 KiB, or the kernel cuts it up at once.
  size_t total = wire::ethernet_bytes + wire::vlan_bytes + first.size();
  size_t count = 1;
  for (const nic::Frame& frame : frames.subspan(1)) {
    const Bytes next = ip_packet_of(frame);
    if (next.size() > first.size() || !go_one_way(first, next)) break;
    total += next.size() - headers;
    if (total > UINT16_MAX) break;
    ++count;
    if (next.size() < first.size()) break;
  }
  return count;
}

// What sendmsg() is told beside the bytes.
class Ancillary {
 public:
  template <class T>
  void add(int level, int type, const T& value) {
    store(&bytes_[size_], cmsghdr{CMSG_LEN(sizeof value), level, type});
    store(&bytes_[size_ + CMSG_LEN(0)], value);
    size_ += CMSG_SPACE(sizeof value);
  }
  void add_header_of(const wire::Envelope& packet) {
    const int traffic_class = packet.traffic_class();
    if (packet.is_ipv4()) {
      add(IPPROTO_IP, IP_PKTINFO, in_pktinfo{0, load<in_addr>(packet.source.v4()), {}});
      add(IPPROTO_IP, IP_TOS, traffic_class);
      add(IPPROTO_IP, IP_TTL, std::max<int>(packet.ip[8], 1));
    } else {
      add(IPPROTO_IPV6, IPV6_PKTINFO, in6_pktinfo{load<in6_addr>(&packet.source), 0});
      add(IPPROTO_IPV6, IPV6_TCLASS, traffic_class);
      add(IPPROTO_IPV6, IPV6_HOPLIMIT, int{packet.ip[7]});
    }
  }

  void* data() { return bytes_.data(); }
  size_t size() const { return size_; }

 private:
  alignas(cmsghdr) std::array<uint8_t, 128> bytes_{};
  size_t size_ = 0;
};

}  // namespace

size_t UdpSender::send(std::span<const nic::Frame> frames) {
  refused_ = false;
  size_t done = 0;
  size_t alone_until = 0;
  while (done < frames.size()) {
    const auto rest = frames.subspan(done);
    const auto run = rest.first(can_segment_ && done >= alone_until ? run_length(rest) : 1);
    const int error = send_run(run);
    if (error == EAGAIN || error == ENOBUFS || error == ENOMEM) {
      // A queue that is full of our own datagrams will have room again.
      refused_ = error != EAGAIN && !socket_.is_sending();
      break;
    }
    if (error != 0 && run.size() > 1) {
      // Before Linux 6.11, an interface with no checksum offload cannot take segments.
      if (error == EIO) can_segment_ = false;
      alone_until = done + run.size();
      continue;
    }
    if (error != 0) report_failure(run[0], error);
    done += run.size();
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
  const size_t header = ip_header_bytes(ip);
  if (header == wire::ipv4_bytes) store_be16(&ip[wire::ipv4_id_at], id);
  store_be16(&ip[header], wire::roce_port);
  store(icrc, wire::compute_icrc(ip, crc_) ^ damage);
}

// Returns 0 or an errno.
int UdpSender::send_run(std::span<const nic::Frame> run) const {
  wire::Packet first;
  wire::parse(run[0].bytes(), first);
  const size_t headers = wire::ethernet_bytes + ip_header_bytes(first.ip) + wire::udp_bytes;
  std::array<iovec, nic::max_burst> segments;
  for (size_t i = 0; i < run.size(); ++i)
    segments[i] = {run[i].data + headers, run[i].length - headers};
  for (size_t i = 0; i < run.size(); ++i) seal(run[i], static_cast<uint16_t>(i));

  Ancillary ancillary;
  ancillary.add_header_of(first);
  if (run.size() > 1)
    ancillary.add(SOL_UDP, UDP_SEGMENT, static_cast<uint16_t>(segments[0].iov_len));
  SocketAddress to =
      SocketAddress::of(first.is_ipv4() ? AF_INET : AF_INET6, first.destination, wire::roce_port);
  const msghdr message{
      &to, sizeof to, segments.data(), run.size(), ancillary.data(), ancillary.size(), 0};
  // The first failure may be only the news of an ICMP error, even if that found no room to wait in.
  for (bool is_first = true;; is_first = false) {
    if (sendmsg(socket_.fd(), &message, 0) >= 0) return 0;
    const int error = errno;
    if (error == EAGAIN || error == ENOBUFS) return error;
    const bool has_news = socket_.take_errors(report_) != 0;
    if (!is_first) return has_news ? EAGAIN : error;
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
