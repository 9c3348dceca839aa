// The blocks that a packet socket's rings are made of. Linux wants whole pages in each. With whole
// frames too, a ring is one array of slots.
#pragma once

#include <algorithm>
#include <numeric>

#include "common/limits.hpp"

namespace uroce::dpdk {

struct PacketBlock {
  static constexpr size_t most_in_ring = 768;  // Frames. They are whole blocks up to 64 KiB pages.

  static constexpr PacketBlock for_pages_of(size_t page_bytes) {
    return {page_bytes / std::gcd(page_bytes, size_t{limits::frame_bytes})};
  }
  constexpr size_t bytes() const { return frames * limits::frame_bytes; }
  // Of an RX and a TX ring that together take at most `room` bytes.
  constexpr size_t frames_in_each_ring(size_t room) const {
    return std::min(most_in_ring / frames, room / (2 * bytes())) * frames;
  }

  size_t frames;
};

}  // namespace uroce::dpdk
