// What stands behind ibv_alloc_null_mr: it reads as zeros, and discards what is written.
#pragma once

#include <cstring>

#include "mr/memory.hpp"

namespace uroce::mr {

class NullMemory final : public Memory {
 public:
  size_t copy(Direction direction, std::span<const iovec> buffers,
              std::span<const iovec> ranges) override {
    return for_each_piece(buffers, ranges, [&](uint8_t* buffer, uint64_t, size_t length) {
      if (direction == Direction::read) std::memset(buffer, 0, length);
      return length;
    });
  }
  // No peer has a right to it.
  bool apply(uint64_t, const AtomicOp&, uint64_t&) override { return false; }
};

}  // namespace uroce::mr
