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

struct Received {
  Received(bool ipv6, size_t payload_bytes, uint16_t id) {
    frame = make_frame(path_between(1, 2, ipv6), {.opcode = wire::op::send_only},
                       pattern(payload_bytes));
    frame.erase(frame.begin(), frame.begin() + wire::ethernet_bytes);
    headers = (ipv6 ? wire::ipv6_bytes : wire::ipv4_bytes) + wire::udp_bytes;
    rebuilt.assign(frame.data(), frame.data() + headers);
    rebuilt.resize(frame.size());
    if (!ipv6) wire::set_ipv4_id(frame.data(), id);
    wire::seal(frame);
  }
  bool passes() { return wire::fill_and_check(rebuilt, Bytes(frame).subspan(headers)); }

  Buffer frame;    // From its IP header on, as it was sent.
  Buffer rebuilt;  // With only the headers that a socket's reader can know.
  size_t headers;
};

TEST_CASE("a datagram from a socket gets back the IPv4 id that it was sent with") {
  const bool ipv6 = GENERATE(false, true);
  std::mt19937 random(1);
  for (size_t size = 0; size <= 4096; size += 4) {
    Received packet(ipv6, size, size % 16 == 0 ? 0 : static_cast<uint16_t>(random()));
    CAPTURE(ipv6, size);
    REQUIRE(packet.passes());
    REQUIRE((packet.rebuilt == packet.frame));
  }
}

TEST_CASE("no choice of the id makes up for one flipped bit") {
  // Only a bit's distance from the id counts, and the longest packet has every distance.
  const Received sound(false, GENERATE(8, 4096), 7);
  constexpr size_t masked_byte = 4;  // Of the BTH: FECN, BECN and reserved bits.
  size_t passed = 0;
  for (size_t bit = 8 * sound.headers; bit < 8 * sound.frame.size(); ++bit) {
    if (bit / 8 == sound.headers + masked_byte) continue;
    Received packet = sound;
    packet.frame[bit / 8] ^= 1 << bit % 8;
    passed += packet.passes() ? 1 : 0;
  }
  CHECK(passed == 0);
}

}  // namespace
}  // namespace uroce::rig
