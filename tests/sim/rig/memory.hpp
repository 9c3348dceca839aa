// Address spaces that stand in for a client's process.
#pragma once

#include <optional>
#include <set>
#include <vector>

#include "common/bytes.hpp"
#include "mr/memory.hpp"

namespace uroce::rig {

using Buffer = std::vector<uint8_t>;

// What the word held before `op`, if it could be reached.
std::optional<uint64_t> held_before(mr::Memory& memory, uint64_t address, const mr::AtomicOp& op);

// Bytes at addresses from 0, whose pages can be taken away.
class FakeMemory : public mr::Memory {
 public:
  static constexpr uint64_t page = 4096;

  struct Call {
    std::vector<size_t> buffers;  // Their lengths.
    std::vector<size_t> ranges;
  };

  explicit FakeMemory(size_t size) : bytes(size) {}

  size_t copy(mr::Direction direction, std::span<const iovec> buffers,
              std::span<const iovec> ranges) override;
  bool apply(uint64_t address, const mr::AtomicOp& op, uint64_t& original) override;

  void unmap(uint64_t address) { holes_.insert(address / page); }

  // How many of those bytes come before any hole.
  size_t reachable(uint64_t address, size_t length) const;
  Buffer get(uint64_t address, size_t length) const;
  void put(uint64_t address, Bytes data);
  uint64_t word(uint64_t address) const { return load<uint64_t>(&bytes.at(address)); }

  Buffer bytes;
  std::vector<Call>* calls = nullptr;  // Where to log each copy(), if anywhere.

 private:
  std::set<uint64_t> holes_;
};

// Any amount of memory that takes no room: each address holds a fixed byte. Writes are compared
// with it, so a transfer between equal addresses is checked in full.
class EndlessMemory : public mr::Memory {
 public:
  EndlessMemory();

  size_t copy(mr::Direction direction, std::span<const iovec> buffers,
              std::span<const iovec> ranges) override;
  bool apply(uint64_t, const mr::AtomicOp&, uint64_t&) override { return false; }

  uint64_t written_right = 0;
  uint64_t written_wrong = 0;

 private:
  Buffer cycle_;
};

// Bytes in which a shift or a swap shows.
Buffer pattern(size_t length, uint64_t seed = 1);

}  // namespace uroce::rig
