#include "dpdk/packet_ring.hpp"

#include <linux/if_ether.h>
#include <linux/if_packet.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <utility>

#include "common/limits.hpp"

namespace uroce::dpdk {
namespace {

constexpr size_t data_offset = TPACKET2_HDRLEN - sizeof(sockaddr_ll);

tpacket2_hdr& header_of(uint8_t* slot) { return *reinterpret_cast<tpacket2_hdr*>(slot); }

uint32_t status_of(uint8_t* slot) {
  return std::atomic_ref(header_of(slot).tp_status).load(std::memory_order_acquire);
}

bool is_filled(uint8_t* rx_slot) { return (status_of(rx_slot) & TP_STATUS_USER) != 0; }

// Some kernels add flags for time stamps that nobody asked for.
uint32_t tx_status_of(uint8_t* slot) {
  return status_of(slot) & (TP_STATUS_SEND_REQUEST | TP_STATUS_SENDING);
}

void set_status(uint8_t* slot, uint32_t status) {
  std::atomic_ref(header_of(slot).tp_status).store(status, std::memory_order_release);
}

Bytes frame_in(uint8_t* slot) {
  return {slot + header_of(slot).tp_mac, header_of(slot).tp_snaplen};
}

// Only the kernel's own UDP merges packets, and then it has marked the checksum as unfinished or as
// checked. PACKET_VNET_HDR would give the segments' size, but before Linux 6.2 it makes the kernel
// drop such datagrams, and it must be set before the driver makes the rings.
bool needs_opening(uint8_t* slot) {
  const tpacket2_hdr& header = header_of(slot);
  return header.tp_snaplen < header.tp_len ||
         ((header.tp_status & (TP_STATUS_CSUMNOTREADY | TP_STATUS_CSUM_VALID)) != 0 &&
          wire::offset_if_mergeable(frame_in(slot)));
}

// Has `write` put a frame of that slot into a buffer, and returns its length. The kernel has taken
// its VLAN tag off, and that is put back.
template <class Write>
uint32_t write_with_tag(uint8_t* slot, uint8_t* to, Write write) {
  constexpr size_t addresses = 2 * ETH_ALEN;
  const tpacket2_hdr& header = header_of(slot);
  if ((header.tp_status & TP_STATUS_VLAN_VALID) == 0 || header.tp_snaplen < addresses)
    return static_cast<uint32_t>(write(to));
  const size_t length = write(to + wire::vlan_bytes);
  std::memmove(to, to + wire::vlan_bytes, addresses);
  store_be16(to + addresses, ETH_P_8021Q);
  store_be16(to + addresses + 2, header.tp_vlan_tci);
  return static_cast<uint32_t>(length + wire::vlan_bytes);
}

uint32_t copy_received(uint8_t* slot, uint8_t* buffer) {
  return write_with_tag(slot, buffer, [frame = frame_in(slot)](uint8_t* to) {
    std::memcpy(to, frame.data(), frame.size());
    return frame.size();
  });
}

static_assert(wire::ethernet_bytes + 2 * wire::vlan_bytes + wire::ipv6_bytes + wire::udp_bytes +
                  wire::longest_segment <=
              limits::frame_bytes);

}  // namespace

PacketRing::PacketRing(int socket, size_t slots, Pool& pool)
    : socket_(socket),
      slots_(slots),
      pool_(pool),
      rings_(2 * slots * limits::frame_bytes, socket),
      whole_(wire::longest_datagram_frame) {}

uint8_t* PacketRing::rx_slot(size_t ahead) const {
  const size_t index = next_rx_ + ahead;
  return rings_.data() + (index < slots_ ? index : index - slots_) * limits::frame_bytes;
}

uint8_t* PacketRing::tx_slot(size_t ahead) const {
  const size_t index = next_tx_ + ahead;
  return rings_.data() + (index < slots_ ? slots_ + index : index) * limits::frame_bytes;
}

// A burst that is not full tells the caller that nothing more was waiting.
size_t PacketRing::receive(std::span<nic::Frame> frames) {
  frames = frames.first(std::min(frames.size(), nic::max_burst));
  size_t count = 0;
  while (count < frames.size()) {
    if (!opened_) count += receive_plain(frames.subspan(count));
    if (count == frames.size() || (!opened_ && !open_next())) break;
    count += receive_opened(frames.subspan(count));
    if (opened_) break;
  }
  return count;
}

size_t PacketRing::receive_plain(std::span<nic::Frame> frames) {
  std::array<uint8_t*, nic::max_burst> data;
  const size_t most = std::min(frames.size(), slots_);
  size_t count = 0;
  while (count < most && is_filled(rx_slot(count)) && !needs_opening(rx_slot(count))) ++count;
  count = take_buffers({data.data(), count});
  for (size_t i = 0; i < count; ++i) {
    frames[i] = pool_.frame_at(data[i], copy_received(rx_slot(0), data[i]));
    release_rx_slot();
  }
  return count;
}

// A frame that is longer than its slot has its start there. If the socket's buffer had room, all of
// it is in the socket's queue too, in the order of the slots.
bool PacketRing::open_next() {
  uint8_t* const slot = rx_slot(0);
  if (!is_filled(slot) || !needs_opening(slot)) return false;
  const tpacket2_hdr& header = header_of(slot);
  Bytes frame = frame_in(slot);
  if ((header.tp_status & TP_STATUS_COPY) != 0) frame = read_whole(frame, header.tp_len);
  opened_ = Opened{};
  if (const auto ip_offset = wire::offset_if_mergeable(frame))
    opened_->datagram = wire::split_datagram(frame, *ip_offset, latest_segment_bytes_);
  if (const auto& datagram = opened_->datagram) {
    latest_segment_bytes_ = datagram->segment_bytes;
    opened_->count = datagram->count_held_whole();
    lost_.fetch_add(datagram->count() - opened_->count, std::memory_order_relaxed);
  }
  return true;
}

// Returns `start` if the frame is not to be had.
Bytes PacketRing::read_whole(Bytes start, size_t length) {
  ssize_t got = 0;
  do {  // A link that went down has left its error, which one call reports and clears.
    got = ::recv(socket_, whole_.data(), whole_.size(), MSG_DONTWAIT);
  } while (got < 0 && errno == ENETDOWN);
  return std::cmp_equal(got, length) ? Bytes(whole_).first(length) : start;
}

size_t PacketRing::receive_opened(std::span<nic::Frame> frames) {
  std::array<uint8_t*, nic::max_burst> data;
  Opened& opened = *opened_;
  const size_t count =
      take_buffers({data.data(), std::min(frames.size(), opened.count - opened.given)});
  const auto write_segment = [&](uint8_t* to) { return opened.datagram->write(opened.given, to); };
  for (size_t i = 0; i < count; ++i, ++opened.given) {
    const uint32_t length = opened.datagram ? write_with_tag(rx_slot(0), data[i], write_segment)
                                            : copy_received(rx_slot(0), data[i]);
    frames[i] = pool_.frame_at(data[i], length);
  }
  if (opened.given == opened.count) {
    opened_.reset();
    release_rx_slot();
  }
  return count;
}

// Fills the start of `data`, and returns how much of it.
size_t PacketRing::take_buffers(std::span<uint8_t*> data) {
  size_t count = data.size();
  while (count != 0 && !pool_.take(data.first(count))) count /= 2;
  return count;
}

void PacketRing::release_rx_slot() {
  set_status(rx_slot(0), TP_STATUS_KERNEL);
  if (++next_rx_ == slots_) next_rx_ = 0;
}

size_t PacketRing::send(std::span<const nic::Frame> frames) {
  refused_ = false;
  const bool was_idle = tx_status_of(tx_slot(slots_ - 1)) == TP_STATUS_AVAILABLE;
  size_t offered = 0;
  for (const nic::Frame& frame : frames.first(std::min({frames.size(), offer_, slots_}))) {
    uint8_t* const at = tx_slot(offered);
    const bool fits = frame.length <= limits::frame_bytes - data_offset;
    refused_ = !fits && offered == 0;
    if (!fits || tx_status_of(at) != TP_STATUS_AVAILABLE) break;
    std::memcpy(at + data_offset, frame.data, frame.length);
    header_of(at).tp_len = frame.length;
    set_status(at, TP_STATUS_SEND_REQUEST);
    ++offered;
  }
  if (offered == 0) return 0;

  const bool dropped = ::send(socket_, nullptr, 0, MSG_DONTWAIT) < 0 && errno == ENOBUFS;
  // The kernel takes frames in order, and only during that call, so the rest can be withdrawn.
  size_t taken = offered;
  while (taken != 0 && tx_status_of(tx_slot(taken - 1)) == TP_STATUS_SEND_REQUEST)
    set_status(tx_slot(--taken), TP_STATUS_AVAILABLE);
  // A queue that is full of our own frames will have room again.
  refused_ = dropped && taken == 0 && was_idle;
  offer_ = taken == offered ? std::min(2 * offer_, nic::max_burst) : taken + 1;
  next_tx_ += taken;
  if (next_tx_ >= slots_) next_tx_ -= slots_;
  pool_.free(frames.first(taken));
  return taken;
}

}  // namespace uroce::dpdk
