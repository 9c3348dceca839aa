// An address space that registered memory lives in. Any access to it can fail.
#pragma once

#include <sys/uio.h>

#include <algorithm>
#include <cstdint>
#include <span>

namespace uroce::mr {

enum class Direction : uint8_t { read, write };

struct AtomicOp {
  enum class Kind : uint8_t { fetch_add, compare_swap, store };

  Kind kind;
  uint64_t operand;
  uint64_t compare = 0;

  uint64_t result(uint64_t original) const {
    if (kind == Kind::fetch_add) return original + operand;
    return kind == Kind::store || original == compare ? operand : original;
  }
};

class Memory {
 public:
  virtual ~Memory() = default;

  // Copies between `buffers` here and `ranges` there, in order, and stops at the first byte that
  // cannot be reached. Returns the number of bytes copied.
  virtual size_t copy(Direction direction, std::span<const iovec> buffers,
                      std::span<const iovec> ranges) = 0;

  // The same, but a page's protection stops it, wherever that can be told.
  virtual size_t copy_within_protection(Direction direction, std::span<const iovec> buffers,
                                        std::span<const iovec> ranges) {
    return copy(direction, buffers, ranges);
  }

  // Applies `op` to the 64-bit word at `address`, and puts what it held in `original`. False if it
  // cannot be reached. (GCC writes a returned optional in parts and reads it whole, which stalls.)
  [[nodiscard]] virtual bool apply(uint64_t address, const AtomicOp& op, uint64_t& original) = 0;

  // From now on, atomics may be on pages that other addresses or processes have too.
  virtual void expect_shared_words() {}

  // Its addresses are pointers in this process that cannot fault, so copies need no staging.
  bool is_plain() const { return plain_; }
  bool is_on_demand() const { return on_demand_; }

 private:
  // Each flag names one class.
  friend class PlainMemory;
  friend class OnDemandMemory;
  bool plain_ = false;
  bool on_demand_ = false;
};

// A checked place in registered memory.
struct Place {
  Memory* memory = nullptr;
  uint64_t address = 0;
};

// Calls `step(buffer, address, length)` for each piece that lies within one buffer and one range,
// until a step returns less than its length. Returns the sum of what the steps returned.
template <class Step>
size_t for_each_piece(std::span<const iovec> buffers, std::span<const iovec> ranges, Step step) {
  size_t total = 0;
  size_t used = 0;
  auto range = ranges.begin();
  for (const iovec& buffer : buffers) {
    for (size_t offset = 0; offset < buffer.iov_len && range != ranges.end();) {
      const size_t length = std::min(buffer.iov_len - offset, range->iov_len - used);
      const size_t done = step(static_cast<uint8_t*>(buffer.iov_base) + offset,
                               reinterpret_cast<uint64_t>(range->iov_base) + used, length);
      total += done;
      if (done < length) return total;
      offset += length;
      used += length;
      if (used == range->iov_len) {
        ++range;
        used = 0;
      }
    }
  }
  return total;
}

}  // namespace uroce::mr
