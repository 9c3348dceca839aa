#include "transport/wire/crc.hpp"

#include <isa-l/crc.h>
#include <zlib.h>

#include <cstring>

#include "common/limits.hpp"

#ifdef __x86_64__
#include <immintrin.h>
#endif

namespace uroce::wire {
namespace {

uint32_t by_table(uint32_t crc, Bytes bytes) {
  return static_cast<uint32_t>(crc32_z(crc, bytes.data(), bytes.size()));
}

uint32_t by_isa_l(uint32_t crc, Bytes bytes) {
  return crc32_gzip_refl(crc, bytes.data(), bytes.size());
}

template <auto Library>
uint32_t with_masked_copy(uint32_t crc, Bytes bytes, const CrcMask& mask) {
  std::array<uint8_t, longest_short_crc> copy;
  size_t at = 0;
  for (; at + 8 <= bytes.size(); at += 8) {
    store(&copy[at], load<uint64_t>(&bytes[at]) | load<uint64_t>(&mask[at]));
  }
  for (; at < bytes.size(); ++at) copy[at] = bytes[at] | mask[at];
  return Library(crc, {copy.data(), bytes.size()});
}

template <auto Library = by_isa_l>
uint32_t after_copying(uint32_t crc, Bytes bytes, uint8_t* copy) {
  if (copy != nullptr) std::memcpy(copy, bytes.data(), bytes.size());
  return Library(crc, {copy != nullptr ? copy : bytes.data(), bytes.size()});
}

// Polynomials over GF(2) are reflected here: the lowest bit is the highest power.
constexpr uint32_t polynomial = 0xedb88320;

constexpr uint32_t times_power_of_x(uint32_t value, int exponent) {
  for (; exponent > 0; --exponent) value = (value >> 1) ^ ((value & 1) != 0 ? polynomial : 0);
  for (; exponent < 0; ++exponent)
    value = value >> 31 != 0 ? (value ^ polynomial) << 1 | 1 : value << 1;
  return value;
}

constexpr uint32_t one = 1U << 31;

// By a number of bytes: the factor that takes a CRC back over as many zeros.
constexpr auto factors_back = [] {
  std::array<uint32_t, limits::frame_bytes + 1> table{one};
  for (size_t i = 1; i < table.size(); ++i) table[i] = times_power_of_x(table[i - 1], -8);
  return table;
}();

#ifdef __x86_64__

// A carry-less product comes out multiplied by x, so each factor below is one power short.

using Factors = std::array<uint64_t, 8>;

// By the number of bytes from a 16-byte block's start to the end: what its halves are multiplied
// by, and then the same for the three blocks after it. Bytes past the end must be zeros.
alignas(64) constexpr auto factors = [] {
  std::array<Factors, longest_short_crc + 1> table{};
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
  std::array<uint8_t, 64> bytes{};
  for (size_t i = 32; i < bytes.size(); ++i) bytes[i] = 0xff;
  return bytes;
}();

[[gnu::target("pclmul")]] __m128i share_of(__m128i block, const Factors& row) {
  const auto factor = _mm_load_si128(reinterpret_cast<const __m128i*>(&row));
  return _mm_clmulepi64_si128(block, factor, 0x00) ^ _mm_clmulepi64_si128(block, factor, 0x11);
}

// Barrett's reduction of the sum's 64 highest powers, and then its other 32.
[[gnu::target("pclmul,sse4.1"), gnu::always_inline]] inline uint32_t crc_of(__m128i sum) {
  constexpr uint64_t x95_over_polynomial = 0xb4e5b025f7011641;
  const __m128i constants = _mm_set_epi64x(int64_t{polynomial} << 1 | 1, x95_over_polynomial);
  const __m128i quotient = _mm_clmulepi64_si128(sum, constants, 0x00);
  return ~_mm_extract_epi32(sum ^ _mm_clmulepi64_si128(quotient, constants, 0x10), 2);
}

// A CRC is linear, so each block's share is computed apart from the others, and they are added.
[[gnu::target("pclmul,sse4.1")]] uint32_t block_by_block(uint32_t crc, Bytes bytes,
                                                         const CrcMask& mask) {
  const size_t size = bytes.size();
  const auto block = [&](size_t at) {
    return load<__m128i>(&bytes[at]) | load<__m128i>(&mask[at]);
  };
  const Factors* const row = &factors[size];
  __m128i sum = share_of(block(0) ^ _mm_cvtsi32_si128(static_cast<int>(~crc)), *row);
#pragma GCC unroll 7  // The loop's own work would be a third of all.
  for (size_t at = 16; at < longest_short_crc; at += 16) {
    if (at + 16 > size) break;
    sum ^= share_of(block(at), *(row - at));
  }
  const auto not_yet_taken = load<__m128i>(&zeros_then_ones[16 + size % 16]);
  return crc_of(sum ^ share_of(block(size - 16) & not_yet_taken, factors[16]));
}

// The same in AVX's encoding, which needs no copies of registers and no loads of their own.
[[gnu::target("pclmul,avx"), gnu::flatten]] uint32_t block_by_block_with_avx(uint32_t crc,
                                                                             Bytes bytes,
                                                                             const CrcMask& mask) {
  return block_by_block(crc, bytes, mask);
}

#define WITH_AVX2 gnu::target("pclmul,vpclmulqdq,avx2")

[[WITH_AVX2]] inline __m256i times(__m256i blocks, __m256i factor) {
  return _mm256_clmulepi64_epi128(blocks, factor, 0x00) ^
         _mm256_clmulepi64_epi128(blocks, factor, 0x11);
}

[[WITH_AVX2]] inline __m256i share_of(__m256i blocks, size_t bytes_left) {
  return times(blocks, _mm256_load_si256(reinterpret_cast<const __m256i*>(&factors[bytes_left])));
}

[[WITH_AVX2]] inline uint32_t crc_of(__m256i sum) {
  return crc_of(_mm256_castsi256_si128(sum) ^ _mm256_extracti128_si256(sum, 1));
}

[[WITH_AVX2]] inline __m256i two_blocks(const uint8_t* bytes) {
  return _mm256_loadu_si256(reinterpret_cast<const __m256i*>(bytes));
}

[[WITH_AVX2]] uint32_t two_blocks_at_once(uint32_t crc, Bytes bytes, const CrcMask& mask) {
  const size_t size = bytes.size();
  if (size < 32) return block_by_block(crc, bytes, mask);
  const __m256i start = _mm256_set_epi64x(0, 0, 0, ~crc);
  __m256i sum = share_of((two_blocks(bytes.data()) | two_blocks(mask.data())) ^ start, size);
  for (size_t at = 32; at + 32 <= size; at += 32) {
    sum ^= share_of(two_blocks(&bytes[at]) | two_blocks(&mask[at]), size - at);
  }
  const __m256i last = two_blocks(&bytes[size - 32]) | two_blocks(&mask[size - 32]);
  return crc_of(sum ^ share_of(last & two_blocks(&zeros_then_ones[size % 32]), 32));
}

template <bool Copies>
[[WITH_AVX2]] inline __m256i take_blocks(Bytes bytes, size_t at, uint8_t* copy) {
  __m256i blocks = two_blocks(&bytes[at]);
  if constexpr (Copies) {
    asm("" : "+x"(blocks));  // They must not be loaded twice.
    _mm256_storeu_si256(reinterpret_cast<__m256i*>(copy + at), blocks);
  }
  return blocks;
}

// Two sums take the halves of each step's bytes, and are carried over to those of the next.
template <bool Copies>
[[WITH_AVX2]] uint32_t fold_steps(uint32_t crc, Bytes bytes, uint8_t* copy) {
  constexpr size_t half = crc_step / 2;
  constexpr int64_t for_low = times_power_of_x(one, 8 * crc_step + 31);
  constexpr int64_t for_high = times_power_of_x(one, 8 * crc_step - 33);
  const __m256i over_a_step = _mm256_set_epi64x(for_high, for_low, for_high, for_low);
  __m256i first = take_blocks<Copies>(bytes, 0, copy) ^ _mm256_set_epi64x(0, 0, 0, ~crc);
  __m256i second = take_blocks<Copies>(bytes, half, copy);
  for (size_t at = crc_step; at < bytes.size(); at += crc_step) {
    first = times(first, over_a_step) ^ take_blocks<Copies>(bytes, at, copy);
    second = times(second, over_a_step) ^ take_blocks<Copies>(bytes, at + half, copy);
  }
  return crc_of(share_of(first, crc_step) ^ share_of(second, half));
}

uint32_t while_copying(uint32_t crc, Bytes bytes, uint8_t* copy) {
  const Bytes rest = bytes.last(bytes.size() % crc_step);
  const Bytes steps = bytes.first(bytes.size() - rest.size());
  if (!steps.empty()) {
    crc =
        copy != nullptr ? fold_steps<true>(crc, steps, copy) : fold_steps<false>(crc, steps, copy);
  }
  return rest.empty() ? crc
                      : after_copying(crc, rest, copy != nullptr ? copy + steps.size() : copy);
}

#define WITH_AVX512 gnu::target("pclmul,vpclmulqdq,avx512bw,bmi2")

[[WITH_AVX512]] inline __m512i times(__m512i blocks, __m512i factor) {
  return _mm512_clmulepi64_epi128(blocks, factor, 0x00) ^
         _mm512_clmulepi64_epi128(blocks, factor, 0x11);
}

[[WITH_AVX512]] inline __m512i share_of(__m512i blocks, size_t bytes_left) {
  return times(blocks, _mm512_load_si512(&factors[bytes_left]));
}

[[WITH_AVX512]] inline uint32_t crc_of(__m512i sum) {
  return crc_of(_mm512_maskz_extracti64x4_epi64(0xf, sum, 0) ^
                _mm512_maskz_extracti64x4_epi64(0xf, sum, 1));
}

template <int Distance>
[[WITH_AVX512]] inline __m512i carried_over(__m512i sum) {
  constexpr int64_t for_low = times_power_of_x(one, 8 * Distance + 31);
  constexpr int64_t for_high = times_power_of_x(one, 8 * Distance - 33);
  return times(sum, _mm512_set4_epi64(for_high, for_low, for_high, for_low));
}

[[WITH_AVX512]] inline __m512i copy_blocks(Bytes bytes, size_t at, uint8_t* copy) {
  __m512i blocks = _mm512_loadu_si512(&bytes[at]);
  asm("" : "+x"(blocks));  // They must not be loaded twice.
  _mm512_storeu_si512(copy + at, blocks);
  return blocks;
}

// As fold_steps, with four sums over steps of 256 bytes. With nothing to copy, ISA-L is as fast.
[[WITH_AVX512]] uint32_t in_wide_steps(uint32_t crc, Bytes bytes, uint8_t* copy) {
  constexpr int step = 256;
  if (copy == nullptr || bytes.size() < step) return after_copying(crc, bytes, copy);
  __m512i first = copy_blocks(bytes, 0, copy) ^ _mm512_maskz_set1_epi32(1, static_cast<int>(~crc));
  __m512i second = copy_blocks(bytes, 64, copy);
  __m512i third = copy_blocks(bytes, 128, copy);
  __m512i fourth = copy_blocks(bytes, 192, copy);
  size_t at = step;
  for (; at + step <= bytes.size(); at += step) {
    first = carried_over<step>(first) ^ copy_blocks(bytes, at, copy);
    second = carried_over<step>(second) ^ copy_blocks(bytes, at + 64, copy);
    third = carried_over<step>(third) ^ copy_blocks(bytes, at + 128, copy);
    fourth = carried_over<step>(fourth) ^ copy_blocks(bytes, at + 192, copy);
  }
  crc = crc_of(share_of(carried_over<128>(first) ^ third, 128) ^
               share_of(carried_over<128>(second) ^ fourth, 64));
  return at == bytes.size() ? crc : after_copying(crc, bytes.subspan(at), copy + at);
}

[[WITH_AVX512]] uint32_t four_blocks_at_once(uint32_t crc, Bytes bytes, const CrcMask& mask) {
  __m512i start = _mm512_zextsi128_si512(_mm_cvtsi32_si128(static_cast<int>(~crc)));
  __m512i sum{};
  for (size_t at = 0; at < bytes.size(); at += 64, start = __m512i{}) {
    const size_t left = bytes.size() - at;
    const __mmask64 present = _bzhi_u64(~uint64_t{0}, left);
    const __m512i blocks =
        start ^ (_mm512_maskz_loadu_epi8(present, &bytes[at]) | _mm512_loadu_si512(&mask[at]));
    sum ^= share_of(blocks, left);
  }
  return crc_of(sum);
}

#endif

[[gnu::cold, gnu::noinline]] CrcWay last_way() { return crc_ways().back(); }

}  // namespace

const CrcWay& table_crc() {
  static constexpr CrcWay table{with_masked_copy<by_table>, after_copying<by_table>};
  return table;
}

const CrcWay& fastest_crc() {
  static const CrcWay fastest = last_way();
  return fastest;
}

uint32_t change_behind(uint32_t difference, size_t distance) {
  uint32_t product = 0;
  for (uint32_t factor = factors_back.at(distance); factor != 0; factor <<= 1) {
    product ^= (factor & one) != 0 ? difference : 0;
    difference = times_power_of_x(difference, 1);
  }
  return product;
}

std::vector<CrcWay> crc_ways() {
  std::vector<CrcWay> ways{table_crc(), {with_masked_copy<by_isa_l>, after_copying<by_isa_l>}};
#ifdef __x86_64__
  __builtin_cpu_init();
  if (__builtin_cpu_supports("pclmul")) ways.push_back({block_by_block, after_copying<>});
  if (__builtin_cpu_supports("pclmul") && __builtin_cpu_supports("avx"))
    ways.push_back({block_by_block_with_avx, after_copying<>});
  if (__builtin_cpu_supports("vpclmulqdq") && __builtin_cpu_supports("avx2")) {
    ways.push_back({two_blocks_at_once, while_copying});
    if (__builtin_cpu_supports("avx512bw")) {
      ways.push_back({four_blocks_at_once, in_wide_steps});
    }
  }
#endif
  return ways;
}

}  // namespace uroce::wire
