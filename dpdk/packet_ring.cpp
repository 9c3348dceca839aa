#include "dpdk/packet_ring.hpp"

#include <linux/if_packet.h>
#include <sys/socket.h>

#include <algorithm>
#include <atomic>

#include "common/limits.hpp"

namespace uroce::dpdk {
namespace {

constexpr size_t data_offset = TPACKET2_HDRLEN - sizeof(sockaddr_ll);

tpacket2_hdr& header_of(uint8_t* slot) { return *reinterpret_cast<tpacket2_hdr*>(slot); }

// Some kernels add flags for time stamps that nobody asked for.
uint32_t status_of(uint8_t* slot) {
  return std::atomic_ref(header_of(slot).tp_status).load(std::memory_order_acquire) &
         (TP_STATUS_SEND_REQUEST | TP_STATUS_SENDING);
}

void set_status(uint8_t* slot, uint32_t status) {
  std::atomic_ref(header_of(slot).tp_status).store(status, std::memory_order_release);
}

}  // namespace

PacketRing::PacketRing(int socket, size_t slots)
    : socket_(socket), slots_(slots), rings_(2 * slots * limits::frame_bytes, socket) {}

uint8_t* PacketRing::slot(size_t ahead) const {
  const size_t index = next_ + ahead;
  return rings_.data() + (index < slots_ ? slots_ + index : index) * limits::frame_bytes;
}

size_t PacketRing::send(std::span<const Buffer> frames) {
  refused_ = false;
  const bool was_idle = status_of(slot(slots_ - 1)) == TP_STATUS_AVAILABLE;
  size_t offered = 0;
  for (const Buffer& frame : frames.first(std::min({frames.size(), offer_, slots_}))) {
    uint8_t* const at = slot(offered);
    const bool fits = frame.length <= limits::frame_bytes - data_offset;
    refused_ = !fits && offered == 0;
    if (!fits || status_of(at) != TP_STATUS_AVAILABLE) break;
    std::memcpy(at + data_offset, frame.data, frame.length);
    header_of(at).tp_len = frame.length;
    set_status(at, TP_STATUS_SEND_REQUEST);
    ++offered;
  }
  if (offered == 0) return 0;

  const bool dropped = ::send(socket_, nullptr, 0, MSG_DONTWAIT) < 0 && errno == ENOBUFS;
  // The kernel takes frames in order, and only during that call, so the rest can be withdrawn.
  size_t taken = offered;
  while (taken != 0 && status_of(slot(taken - 1)) == TP_STATUS_SEND_REQUEST)
    set_status(slot(--taken), TP_STATUS_AVAILABLE);
  // A queue that is full of our own frames will have room again.
  refused_ = dropped && taken == 0 && was_idle;
  offer_ = taken == offered ? std::min(2 * offer_, Pool::max_burst) : taken + 1;
  next_ += taken;
  if (next_ >= slots_) next_ -= slots_;
  Pool::free(frames.first(taken));
  return taken;
}

}  // namespace uroce::dpdk
