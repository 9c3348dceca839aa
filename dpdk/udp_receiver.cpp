#include "dpdk/udp_receiver.hpp"

#include <netinet/udp.h>

#include <algorithm>

#include "common/limits.hpp"
#include "transport/wire/icrc.hpp"

namespace uroce::dpdk {
namespace {

// Fills in what the kernel tells of the IP header. Returns the size of the segments, or 0 if the
// datagram is not merged.
size_t read_ancillary(msghdr& message, wire::Path& path) {
  size_t segment_bytes = 0;
  for (cmsghdr* part = CMSG_FIRSTHDR(&message); part != nullptr;
       part = CMSG_NXTHDR(&message, part)) {
    const uint8_t* const value = CMSG_DATA(part);
    const auto is = [&](int level, int type) {
      return part->cmsg_level == level && part->cmsg_type == type;
    };
    if (is(SOL_UDP, UDP_GRO)) {
      segment_bytes = load<int>(value);
    } else if (is(IPPROTO_IP, IP_PKTINFO)) {
      path.destination = Ip::from_v4(value + offsetof(in_pktinfo, ipi_addr));
    } else if (is(IPPROTO_IPV6, IPV6_PKTINFO)) {
      path.destination = Ip::from_v6(value + offsetof(in6_pktinfo, ipi6_addr));
    } else if (is(IPPROTO_IP, IP_TOS)) {
      path.traffic_class = *value;
    } else if (is(IPPROTO_IPV6, IPV6_TCLASS)) {
      path.traffic_class = static_cast<uint8_t>(load<int>(value));
    } else if (is(IPPROTO_IP, IP_TTL) || is(IPPROTO_IPV6, IPV6_HOPLIMIT)) {
      path.hop_limit = static_cast<uint8_t>(load<int>(value));
    }
  }
  return segment_bytes;
}

}  // namespace

UdpReceiver::UdpReceiver(const UdpSocket& socket, const Mac& own_mac, nic::Pool& pool,
                         const wire::CrcWay& crc, const UdpSocket::Report& report)
    : socket_(socket), own_mac_(own_mac), pool_(pool), crc_(crc), report_(report) {
  for (size_t i = 0; i < slots; ++i)
    slots_[i].bytes = {memory_.data() + i * slot_bytes, slot_bytes};
}

size_t UdpReceiver::receive(std::span<nic::Frame> frames) {
  size_t count = 0;
  for (bool may_have_more = true; count < frames.size();) {
    if (!holds_frames() && may_have_more) may_have_more = read(frames.size() - count);
    const size_t made = holds_frames() ? cut(frames.subspan(count)) : 0;
    if (made == 0 && (holds_frames() || !may_have_more)) break;
    count += made;
  }
  return count;
}

// It reads about as much as is wanted, so that the bytes are still in the cache when they are cut
// up. Returns false if the socket is empty now.
bool UdpReceiver::read(size_t frames_wanted) {
  const auto asked = static_cast<int>(std::min(frames_wanted / segments_ + 1, slots));
  for (int i = 0; i < asked; ++i) {
    Slot& slot = slots_[i];
    messages_[i].msg_hdr = {&slot.source,
                            sizeof slot.source,
                            &slot.bytes,
                            1,
                            slot.control.data(),
                            slot.control.size(),
                            0};
  }
  int got = recvmmsg(socket_.fd(), messages_.data(), asked, 0, nullptr);
  if (got < 0 && errno != EAGAIN) [[unlikely]] {
    socket_.take_errors(report_);
    got = recvmmsg(socket_.fd(), messages_.data(), asked, 0, nullptr);
  }
  next_ = 0;
  count_ = std::max(got, 0);
  if (holds_frames()) open_next();
  return got == asked;
}

void UdpReceiver::open_next() {
  const Slot& slot = slots_[next_];
  left_ = {static_cast<const uint8_t*>(slot.bytes.iov_base), messages_[next_].msg_len};
  path_ = {
      .source_mac = any_neighbour, .source = slot.source.ip(), .source_port = slot.source.port()};
  segment_bytes_ = read_ancillary(messages_[next_].msg_hdr, path_);
  path_.destination_mac =
      path_.destination.is_multicast() ? path_.destination.multicast_mac() : own_mac_;
  if (segment_bytes_ == 0) segment_bytes_ = slot_bytes;
  segments_ = std::max<size_t>((left_.size() + segment_bytes_ - 1) / segment_bytes_, 1);
  likely_id_ = 0;
}

// Takes segments of the open datagram. An empty datagram has one too.
size_t UdpReceiver::cut(std::span<nic::Frame> frames) {
  std::array<uint8_t*, nic::max_burst> buffers;
  size_t count = std::clamp<size_t>((left_.size() + segment_bytes_ - 1) / segment_bytes_, 1,
                                    std::min(frames.size(), buffers.size()));
  while (count != 0 && !pool_.take({buffers.data(), count})) count /= 2;
  for (size_t i = 0; i < count; ++i) {
    const Bytes segment = left_.first(std::min(left_.size(), segment_bytes_));
    frames[i] = frame_of(segment, buffers[i]);
    left_ = left_.subspan(segment.size());
  }
  if (count != 0 && left_.empty() && ++next_ != count_) open_next();
  return count;
}

// A segment that is too short for RoCE or too long for a buffer is left for screening to name.
nic::Frame UdpReceiver::frame_of(Bytes segment, uint8_t* buffer) {
  const size_t udp_length = wire::udp_bytes + segment.size();
  uint8_t* const ip = buffer + wire::ethernet_bytes;
  uint8_t* const udp = wire::write_envelope(buffer, path_, wire::ip_protocol::udp, udp_length);
  store_be16(udp, path_.source_port);
  store_be16(udp + 2, wire::roce_port);
  store_be32(udp + 4, static_cast<uint32_t>(udp_length) << 16);
  uint8_t* const payload = udp + wire::udp_bytes;
  const size_t kept = std::min<size_t>(segment.size(), buffer + limits::frame_bytes - payload);
  nic::Frame frame = pool_.frame_at(buffer, static_cast<uint32_t>(payload + kept - buffer));
  if (kept != segment.size() || kept < wire::bth_bytes + wire::icrc_bytes) [[unlikely]] {
    std::memcpy(payload, segment.data(), kept);
    return frame;
  }
  const bool has_id = path_.destination.is_v4();
  if (has_id && likely_id_ != 0) wire::set_ipv4_id(ip, likely_id_);
  if (wire::fill_and_check({ip, payload + kept}, segment, crc_)) frame.icrc = nic::Icrc::good;
  if (has_id) likely_id_ = load_be16(ip + wire::ipv4_id_at) + 1;
  return frame;
}

}  // namespace uroce::dpdk
