// A run of whole pages in this process.
#pragma once

#include <algorithm>
#include <cstdint>

#include "common/pages.hpp"

namespace uroce::shim {

struct Span {
  // The pages that hold any of those bytes. None if they pass the end of the address space.
  static Span around(uint64_t address, uint64_t length) {
    return length == 0 ? Span{} : Span{page_down(address), page_up(address + length)};
  }
  static constexpr Span everything() { return {0, UINT64_MAX}; }

  bool empty() const { return start >= end; }
  uint64_t bytes() const { return end - start; }
  // What is in both.
  Span operator&(Span other) const {
    return {std::max(start, other.start), std::min(end, other.end)};
  }

  uint64_t start = 0;
  uint64_t end = 0;
};

}  // namespace uroce::shim
