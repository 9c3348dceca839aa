#include "transport/wire/short_crc.hpp"

#include <isa-l/crc.h>

#include <array>

#ifdef __x86_64__
#include <smmintrin.h>
#include <wmmintrin.h>
#endif

namespace uroce::wire {
namespace {

uint32_t with_masked_copy(uint32_t crc, Bytes bytes, const uint8_t* mask) {
  std::array<uint8_t, longest_short_crc> copy;
  for (size_t i = 0; i < bytes.size(); ++i) copy[i] = bytes[i] | mask[i];
  return crc32_gzip_refl(crc, copy.data(), bytes.size());
}

#ifdef __x86_64__

// Polynomials over GF(2) are reflected here: the lowest bit is the highest power. A carry-less
// product of two such comes out multiplied by x, so each factor below is one power short.
constexpr uint32_t polynomial = 0xedb88320;

constexpr uint32_t power_of_x(size_t exponent) {
  uint32_t value = 1U << 31;
  for (; exponent != 0; --exponent) value = (value >> 1) ^ ((value & 1) != 0 ? polynomial : 0);
  return value;
}

// By the number of bytes that follow a 16-byte block: what its halves are multiplied by.
constexpr auto factors = [] {
  std::array<std::array<uint64_t, 2>, longest_short_crc - 15> table{};
  for (size_t after = 0; after < table.size(); ++after) {
    table[after] = {power_of_x(8 * (after + 8) + 31), power_of_x(8 * after + 31)};
  }
  return table;
}();

constexpr auto zeros_then_ones = [] {
  std::array<uint8_t, 32> bytes{};
  for (size_t i = 16; i < bytes.size(); ++i) bytes[i] = 0xff;
  return bytes;
}();

[[gnu::target("pclmul")]] __m128i share_of(__m128i block, size_t bytes_after) {
  const auto factor = load<__m128i>(&factors[bytes_after]);
  return _mm_clmulepi64_si128(block, factor, 0x00) ^ _mm_clmulepi64_si128(block, factor, 0x11);
}

[[gnu::target("pclmul")]] __m128i low_word_times(__m128i value, int64_t factor) {
  return _mm_clmulepi64_si128(value & _mm_cvtsi32_si128(-1), _mm_cvtsi64_si128(factor), 0);
}

// A CRC is linear, so each block's share is computed apart from the others, and they are added.
[[gnu::target("pclmul,sse4.1")]] uint32_t with_multiplication(uint32_t crc, Bytes bytes,
                                                              const uint8_t* mask) {
  const size_t size = bytes.size();
  const auto block = [&](size_t at) {
    return load<__m128i>(&bytes[at]) | load<__m128i>(mask + at);
  };
  __m128i sum = share_of(block(0) ^ _mm_cvtsi32_si128(static_cast<int>(~crc)), size - 16);
  for (size_t at = 16; at + 16 <= size; at += 16) sum ^= share_of(block(at), size - 16 - at);
  sum ^= share_of(block(size - 16) & load<__m128i>(&zeros_then_ones[size % 16]), 0);

  // From 96 bits to 64, and then Barrett's reduction.
  constexpr int64_t x64_over_polynomial = 0x1f7011641;
  constexpr int64_t whole_polynomial = int64_t{polynomial} << 1 | 1;
  constexpr int64_t fold = power_of_x(63);
  sum = low_word_times(sum, fold) ^ _mm_srli_si128(sum, 4);
  sum ^= low_word_times(low_word_times(sum, x64_over_polynomial), whole_polynomial);
  return ~static_cast<uint32_t>(_mm_extract_epi32(sum, 1));
}

#endif

}  // namespace

uint32_t short_crc(uint32_t crc, Bytes bytes, const uint8_t* mask) {
#ifdef __x86_64__
  if (__builtin_cpu_supports("pclmul")) return with_multiplication(crc, bytes, mask);
#endif
  return with_masked_copy(crc, bytes, mask);
}

}  // namespace uroce::wire
