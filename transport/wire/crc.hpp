// Ethernet's CRC-32, in the shapes that ISA-L lacks: for a packet so short that setting up is most
// of the work, together with a copy, and in 256-bit registers. Each continues `crc`, like zlib's.
#pragma once

#include <array>
#include <vector>

#include "common/bytes.hpp"

namespace uroce::wire {

constexpr size_t longest_short_crc = 128;
constexpr size_t crc_step = 64;  // A long CRC is fastest over a multiple of this.
using CrcMask = std::array<uint8_t, longest_short_crc>;

struct CrcWay {
  // Of 16 to longest_short_crc bytes, each ORed with its byte of `mask`, which is zero past them.
  uint32_t (*of_short)(uint32_t crc, Bytes bytes, const CrcMask& mask);
  // Of any number. It also copies them, unless `copy` is null. If another thread changes them
  // meanwhile, the CRC is that of the copy.
  uint32_t (*of_long)(uint32_t crc, Bytes bytes, uint8_t* copy);
};

// Two messages have CRCs that differ by `difference`. Returns the four bytes, as they lie in
// memory, that would account for it if they began `distance` bytes before the end, at most a
// frame's length.
uint32_t change_behind(uint32_t difference, size_t distance);

// The ways that this CPU offers: first a table, and last the fastest on real hardware.
std::vector<CrcWay> crc_ways();
// The first and the last of those.
const CrcWay& table_crc();
const CrcWay& fastest_crc();

}  // namespace uroce::wire
