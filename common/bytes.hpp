// Views of bytes, and big-endian loads and stores at any alignment.
#pragma once

#include <bit>
#include <cstdint>
#include <cstring>
#include <span>

namespace uroce {

static_assert(std::endian::native == std::endian::little);

using Bytes = std::span<const uint8_t>;
using MutableBytes = std::span<uint8_t>;

template <class T>
T load(const void* at) {
  T value;
  std::memcpy(&value, at, sizeof value);
  return value;
}

template <class T>
void store(void* at, const T& value) {
  std::memcpy(at, &value, sizeof value);
}

template <class T>
Bytes bytes_of(const T& value) {
  return {reinterpret_cast<const uint8_t*>(&value), sizeof value};
}

inline uint16_t load_be16(const uint8_t* at) { return __builtin_bswap16(load<uint16_t>(at)); }
inline uint32_t load_be32(const uint8_t* at) { return __builtin_bswap32(load<uint32_t>(at)); }
inline uint64_t load_be64(const uint8_t* at) { return __builtin_bswap64(load<uint64_t>(at)); }

inline void store_be16(uint8_t* at, uint16_t value) { store(at, __builtin_bswap16(value)); }
inline void store_be32(uint8_t* at, uint32_t value) { store(at, __builtin_bswap32(value)); }
inline void store_be64(uint8_t* at, uint64_t value) { store(at, __builtin_bswap64(value)); }

}  // namespace uroce
