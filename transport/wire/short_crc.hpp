// CRC-32 of a few dozen bytes, with a mask applied on the way. ISA-L is built for long inputs:
// on a small packet its set-up and a masked copy cost more than the whole of the rest.
#pragma once

#include <vector>

#include "common/bytes.hpp"

namespace uroce::wire {

constexpr size_t longest_short_crc = 128;

// Continues `crc`, as zlib's crc32() would, over `bytes` ORed with `mask`. There are from 16 to
// longest_short_crc bytes, and at least as many in the mask.
using ShortCrc = uint32_t (*)(uint32_t crc, Bytes bytes, const uint8_t* mask);

// The ways that this CPU has, the fastest last.
std::vector<ShortCrc> short_crc_ways();

}  // namespace uroce::wire
