// Rounding to this machine's pages.
#pragma once

#include <unistd.h>

#include <cstdint>

namespace uroce {

inline uint64_t page_bytes() { return static_cast<uint64_t>(getpagesize()); }
inline uint64_t page_down(uint64_t address) { return address & -page_bytes(); }
inline uint64_t page_up(uint64_t address) { return page_down(address + page_bytes() - 1); }

}  // namespace uroce
