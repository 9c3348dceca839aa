// What glibc's malloc keeps before each block, and at the start of each heap of a thread's arena.
#pragma once

#include "verbs/shim/pins/span.hpp"

namespace uroce::shim {

class GlibcBlock {
 public:
  explicit GlibcBlock(const void* data) : header_(static_cast<const uint64_t*>(data) - 2) {}

  bool is_own_mapping() const { return (header_[1] & 2) != 0; }
  bool is_in_thread_heap() const { return (header_[1] & 4) != 0; }
  uint64_t bytes() const { return header_[1] & ~uint64_t{7}; }
  uint64_t address() const { return reinterpret_cast<uint64_t>(header_); }

  // If it is its own mapping: that, and where it would end if it held `size` bytes.
  Span mapping() const { return {address() - header_[0], address() + bytes()}; }
  uint64_t mapping_end_for(uint64_t size) const {
    return page_up(address() + std::max<uint64_t>((size + 23) & ~uint64_t{15}, 32) + 8);
  }

 private:
  const uint64_t* header_;
};

struct GlibcHeap {
  static constexpr uint64_t most_bytes = 64U << 20;  // And its alignment.

  static const GlibcHeap& of(GlibcBlock block) {
    return *reinterpret_cast<const GlibcHeap*>(block.address() & -most_bytes);
  }
  uint64_t start() const { return reinterpret_cast<uint64_t>(this); }
  uint64_t size() const { return __atomic_load_n(&bytes, __ATOMIC_RELAXED); }

  const void* arena;
  const GlibcHeap* earlier;  // An arena's first heap stays for ever. The others may be unmapped.
  uint64_t bytes;
};

}  // namespace uroce::shim
