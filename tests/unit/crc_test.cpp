// Each way of computing the CRC that this CPU offers, against its definition.
#include "transport/wire/crc.hpp"

#include <random>

#include "tests/sim/rig/host.hpp"
#include "tests/unit/catch.hpp"
#include "transport/wire/icrc.hpp"

namespace uroce::rig {
namespace {

constexpr uint32_t first_crc = 0x12345678;

uint32_t bit_by_bit(Bytes bytes, uint32_t so_far = first_crc) {
  uint32_t crc = ~so_far;
  for (const uint8_t byte : bytes) {
    crc ^= byte;
    for (int bit = 0; bit < 8; ++bit) crc = (crc >> 1) ^ (crc % 2 * 0xedb88320);
  }
  return ~crc;
}

TEST_CASE("a short CRC is right at every length, under any mask") {
  std::mt19937 random(1);
  for (size_t size = 16; size <= wire::longest_short_crc; ++size) {
    const Buffer bytes = pattern(size, size);
    Buffer masked = bytes;
    wire::CrcMask mask{};
    for (size_t i = 0; i < size; ++i) {
      mask[i] = random() % 4 == 0 ? 0xff : 0;
      masked[i] |= mask[i];
    }
    CAPTURE(size);
    for (const wire::CrcWay& way : wire::crc_ways()) {
      CHECK(way.of_short(first_crc, bytes, mask) == bit_by_bit(masked));
    }
  }
}

TEST_CASE("a long CRC is right at every length, and copies just its bytes") {
  const size_t size = GENERATE(range(1, 330), 511, 512, 513, 1024, 4095, 4096);
  const Buffer bytes = pattern(size, size);
  Buffer guarded(size + 2, 0xee);
  std::ranges::copy(bytes, &guarded[1]);
  CAPTURE(size);
  for (const wire::CrcWay& way : wire::crc_ways()) {
    Buffer copy(size + 2, 0xee);
    CHECK(way.of_long(first_crc, bytes, nullptr) == bit_by_bit(bytes));
    CHECK(way.of_long(first_crc, bytes, &copy[1]) == bit_by_bit(bytes));
    CHECK((copy == guarded));
  }
}

TEST_CASE("the ICRC is right at every length, wherever a packet is split") {
  const bool ipv6 = GENERATE(false, true);
  const size_t size = GENERATE(range(64, 330), range(4096, 4200));
  const std::vector<size_t> all_ones = ipv6 ? std::vector<size_t>{1, 2, 3, 7, 46, 47, 52}
                                            : std::vector<size_t>{1, 8, 10, 11, 26, 27, 32};
  Buffer ip = pattern(size, size);
  ip[0] = ipv6 ? 0x60 : 0x45;
  Buffer covered(ip.begin(), ip.end() - wire::icrc_bytes);
  for (const size_t offset : all_ones) covered[offset] = 0xff;
  if (ipv6) covered[0] |= 0x0f;
  CAPTURE(ipv6, size);
  CHECK(wire::compute_icrc(ip) == bit_by_bit(covered, bit_by_bit(Buffer(8, 0xff), 0)));
}

TEST_CASE("filling and sealing in one pass gives the frame that two passes give") {
  const bool ipv6 = GENERATE(false, true);
  const uint8_t opcode = GENERATE(wire::op::read_only, wire::op::read_middle);
  const Buffer payload = pattern(GENERATE(1, 64, 256, 257, 258, 259, 4095, 4096));
  const Buffer whole = make_frame(path_between(1, 2, ipv6), {.opcode = opcode}, payload);
  Buffer frame = make_frame(path_between(1, 2, ipv6), {.opcode = opcode}, Buffer(payload.size()));
  wire::fill_and_seal(MutableBytes(frame).subspan(wire::ethernet_bytes), payload);
  CHECK((frame == whole));
}

}  // namespace
}  // namespace uroce::rig
