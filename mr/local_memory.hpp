// Memory mapped in this process: what static regions live in.
#pragma once

#include "mr/memory.hpp"

namespace uroce::mr {

// Anonymous memory.
class PlainMemory final : public Memory {
 public:
  PlainMemory() { plain_ = true; }

  size_t copy(Direction direction, std::span<const iovec> buffers,
              std::span<const iovec> ranges) override;
  bool apply(uint64_t address, const AtomicOp& op, uint64_t& original) override;
};

// Memory::apply() at a place. For plain memory it is a direct call, which the compiler can inline.
[[nodiscard]] inline bool apply(Place place, const AtomicOp& op, uint64_t& original) {
  return place.memory->is_plain()
             ? static_cast<PlainMemory*>(place.memory)->apply(place.address, op, original)
             : place.memory->apply(place.address, op, original);
}

// Mapped files. Another program may shrink one, so SIGBUS becomes a failed copy.
class FileMemory : public Memory {
 public:
  FileMemory();

  size_t copy(Direction direction, std::span<const iovec> buffers,
              std::span<const iovec> ranges) override;
  bool apply(uint64_t address, const AtomicOp& op, uint64_t& original) override;
};

}  // namespace uroce::mr
