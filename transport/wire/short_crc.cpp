#include "transport/wire/short_crc.hpp"

#include <isa-l/crc.h>

#include <array>

#ifdef __x86_64__
#include <immintrin.h>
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

constexpr uint32_t times_power_of_x(uint32_t value, int exponent) {
  for (; exponent > 0; --exponent) value = (value >> 1) ^ ((value & 1) != 0 ? polynomial : 0);
  for (; exponent < 0; ++exponent)
    value = value >> 31 != 0 ? (value ^ polynomial) << 1 | 1 : value << 1;
  return value;
}

constexpr uint32_t one = 1U << 31;

// By the number of bytes from a 16-byte block's start to the end: what its halves are multiplied
// by, and then the same for the three blocks after it. Bytes past the end must be zeros.
alignas(64) constexpr auto factors = [] {
  std::array<std::array<uint64_t, 8>, longest_short_crc + 1> table{};
  for (int half = 0; half < 8; ++half) {
    uint32_t factor = times_power_of_x(one, 31 - 64 * (half + 1));
    for (auto& row : table) {
      row[half] = factor;
      factor = times_power_of_x(factor, 8);
    }
  }
  return table;
}();

constexpr auto zeros_then_ones = [] {
  std::array<uint8_t, 32> bytes{};
  for (size_t i = 16; i < bytes.size(); ++i) bytes[i] = 0xff;
  return bytes;
}();

[[gnu::target("pclmul")]] __m128i share_of(__m128i block, size_t bytes_left) {
  const auto factor = load<__m128i>(&factors[bytes_left]);
  return _mm_clmulepi64_si128(block, factor, 0x00) ^ _mm_clmulepi64_si128(block, factor, 0x11);
}

[[gnu::target("pclmul")]] __m128i low_word_times(__m128i value, int64_t factor) {
  return _mm_clmulepi64_si128(value & _mm_cvtsi32_si128(-1), _mm_cvtsi64_si128(factor), 0);
}

// From 96 bits to 64, and then Barrett's reduction.
[[gnu::target("pclmul,sse4.1"), gnu::always_inline]] inline uint32_t crc_of(__m128i sum) {
  constexpr int64_t x64_over_polynomial = 0x1f7011641;
  constexpr int64_t whole_polynomial = int64_t{polynomial} << 1 | 1;
  constexpr int64_t fold = times_power_of_x(one, 63);
  sum = low_word_times(sum, fold) ^ _mm_srli_si128(sum, 4);
  sum ^= low_word_times(low_word_times(sum, x64_over_polynomial), whole_polynomial);
  return ~static_cast<uint32_t>(_mm_extract_epi32(sum, 1));
}

// A CRC is linear, so each block's share is computed apart from the others, and they are added.
[[gnu::target("pclmul,sse4.1")]] uint32_t block_by_block(uint32_t crc, Bytes bytes,
                                                         const uint8_t* mask) {
  const size_t size = bytes.size();
  const auto block = [&](size_t at) {
    return load<__m128i>(&bytes[at]) | load<__m128i>(mask + at);
  };
  __m128i sum = share_of(block(0) ^ _mm_cvtsi32_si128(static_cast<int>(~crc)), size);
  for (size_t at = 16; at + 16 <= size; at += 16) sum ^= share_of(block(at), size - at);
  return crc_of(sum ^ share_of(block(size - 16) & load<__m128i>(&zeros_then_ones[size % 16]), 16));
}

[[gnu::target("pclmul,vpclmulqdq,avx512bw,bmi2")]] uint32_t four_blocks_at_once(
    uint32_t crc, Bytes bytes, const uint8_t* mask) {
  __m512i start = _mm512_zextsi128_si512(_mm_cvtsi32_si128(static_cast<int>(~crc)));
  __m512i sum{};
  for (size_t at = 0; at < bytes.size(); at += 64, start = __m512i{}) {
    const size_t left = bytes.size() - at;
    const __mmask64 present = _bzhi_u64(~uint64_t{0}, left);
    const __m512i blocks = start ^ (_mm512_maskz_loadu_epi8(present, &bytes[at]) |
                                    _mm512_maskz_loadu_epi8(present, mask + at));
    const __m512i factor = _mm512_load_si512(&factors[left]);
    sum ^= _mm512_clmulepi64_epi128(blocks, factor, 0x00) ^
           _mm512_clmulepi64_epi128(blocks, factor, 0x11);
  }
  const __m256i halves =
      _mm512_maskz_extracti64x4_epi64(0xf, sum, 0) ^ _mm512_maskz_extracti64x4_epi64(0xf, sum, 1);
  return crc_of(_mm256_castsi256_si128(halves) ^ _mm256_extracti128_si256(halves, 1));
}

#endif

}  // namespace

std::vector<ShortCrc> short_crc_ways() {
  std::vector<ShortCrc> ways{with_masked_copy};
#ifdef __x86_64__
  __builtin_cpu_init();
  if (__builtin_cpu_supports("pclmul")) ways.push_back(block_by_block);
  if (__builtin_cpu_supports("vpclmulqdq") && __builtin_cpu_supports("avx512bw")) {
    ways.push_back(four_blocks_at_once);
  }
#endif
  return ways;
}

}  // namespace uroce::wire
