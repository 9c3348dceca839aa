// Memory mapped in this process: what static regions live in.
#pragma once

#include "mr/memory.hpp"

namespace uroce::mr {

// Anonymous memory.
class PlainMemory : public Memory {
 public:
  PlainMemory() : Memory(true) {}

  size_t copy(Direction direction, std::span<const iovec> buffers,
              std::span<const iovec> ranges) override;
  std::optional<uint64_t> apply(uint64_t address, const AtomicOp& op) override;
};

// Mapped files. Another program may shrink one, so SIGBUS becomes a failed copy.
class FileMemory : public Memory {
 public:
  FileMemory();

  size_t copy(Direction direction, std::span<const iovec> buffers,
              std::span<const iovec> ranges) override;
  std::optional<uint64_t> apply(uint64_t address, const AtomicOp& op) override;
};

}  // namespace uroce::mr
