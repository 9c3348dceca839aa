// A program's memory, which tells the shim where it was written if the program is under Valgrind.
#pragma once

#include "common/context_page.hpp"
#include "mr/memory.hpp"

namespace uroce::verbs {

class LoggedMemory final : public mr::Memory {
 public:
  LoggedMemory(mr::Memory& memory, WriteLog& log) : memory_(memory), log_(log) {}

  size_t copy(mr::Direction direction, std::span<const iovec> buffers,
              std::span<const iovec> ranges) override {
    return noted(direction, ranges, memory_.copy(direction, buffers, ranges));
  }
  size_t copy_within_protection(mr::Direction direction, std::span<const iovec> buffers,
                                std::span<const iovec> ranges) override {
    return noted(direction, ranges, memory_.copy_within_protection(direction, buffers, ranges));
  }
  bool apply(uint64_t address, const mr::AtomicOp& op, uint64_t& original) override {
    if (!memory_.apply(address, op, original)) return false;
    if (is_wanted()) note(address, sizeof original);
    return true;
  }

 private:
  bool is_wanted() const { return log_.is_wanted.load(std::memory_order_relaxed) != 0; }
  size_t noted(mr::Direction direction, std::span<const iovec> ranges, size_t done) {
    if (direction == mr::Direction::read || !is_wanted()) return done;
    size_t left = done;
    for (auto range = ranges.begin(); left != 0; ++range) {
      const size_t length = std::min(left, range->iov_len);
      note(reinterpret_cast<uint64_t>(range->iov_base), length);
      left -= length;
    }
    return done;
  }
  void note(uint64_t address, uint64_t length) {
    if (written_ - log_.read.load(std::memory_order_acquire) >= WriteLog::size)
      return log_.has_overflowed.store(1);
    log_.entries[written_ % WriteLog::size] = {address, length};
    log_.written.store(++written_, std::memory_order_release);
  }

  mr::Memory& memory_;
  WriteLog& log_;
  uint32_t written_ = 0;
};

}  // namespace uroce::verbs
