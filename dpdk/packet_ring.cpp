#include "dpdk/packet_ring.hpp"

#include <linux/if_ether.h>
#include <linux/if_packet.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <atomic>

#include "common/limits.hpp"

namespace uroce::dpdk {
namespace {

constexpr size_t data_offset = TPACKET2_HDRLEN - sizeof(sockaddr_ll);

tpacket2_hdr& header_of(uint8_t* slot) { return *reinterpret_cast<tpacket2_hdr*>(slot); }

uint32_t status_of(uint8_t* slot) {
  return std::atomic_ref(header_of(slot).tp_status).load(std::memory_order_acquire);
}

// Some kernels add flags for time stamps that nobody asked for.
uint32_t tx_status_of(uint8_t* slot) {
  return status_of(slot) & (TP_STATUS_SEND_REQUEST | TP_STATUS_SENDING);
}

void set_status(uint8_t* slot, uint32_t status) {
  std::atomic_ref(header_of(slot).tp_status).store(status, std::memory_order_release);
}

// Returns the frame's length. The kernel has taken its VLAN tag off, and that is put back.
uint32_t copy_received(uint8_t* slot, uint8_t* to) {
  const tpacket2_hdr& header = header_of(slot);
  const uint8_t* frame = slot + header.tp_mac;
  const uint32_t length = header.tp_snaplen;
  constexpr uint32_t addresses = 2 * ETH_ALEN;
  constexpr uint32_t tag = 4;
  if ((header.tp_status & TP_STATUS_VLAN_VALID) == 0 || length < addresses) {
    std::memcpy(to, frame, length);
    return length;
  }
  std::memcpy(to, frame, addresses);
  store_be16(to + addresses, ETH_P_8021Q);
  store_be16(to + addresses + 2, header.tp_vlan_tci);
  std::memcpy(to + addresses + tag, frame + addresses, length - addresses);
  return length + tag;
}

}  // namespace

PacketRing::PacketRing(int socket, size_t slots, Pool& pool)
    : socket_(socket),
      slots_(slots),
      pool_(pool),
      rings_(2 * slots * limits::frame_bytes, socket) {}

uint8_t* PacketRing::rx_slot(size_t ahead) const {
  const size_t index = next_rx_ + ahead;
  return rings_.data() + (index < slots_ ? index : index - slots_) * limits::frame_bytes;
}

uint8_t* PacketRing::tx_slot(size_t ahead) const {
  const size_t index = next_tx_ + ahead;
  return rings_.data() + (index < slots_ ? slots_ + index : index) * limits::frame_bytes;
}

size_t PacketRing::receive(std::span<nic::Frame> frames) {
  std::array<uint8_t*, nic::max_burst> data;
  const size_t most = std::min({frames.size(), data.size(), slots_});
  size_t count = 0;
  while (count < most && (status_of(rx_slot(count)) & TP_STATUS_USER) != 0) ++count;
  while (count != 0 && !pool_.take({data.data(), count})) count /= 2;
  for (size_t i = 0; i < count; ++i) {
    uint8_t* const at = rx_slot(i);
    frames[i] = pool_.frame_at(data[i], copy_received(at, data[i]));
    set_status(at, TP_STATUS_KERNEL);
  }
  next_rx_ += count;
  if (next_rx_ >= slots_) next_rx_ -= slots_;
  return count;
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
