// MAC and IP addresses. An IP address is held as its RoCEv2 GID: IPv4 is ::ffff:a.b.c.d.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>

#include "common/bytes.hpp"

namespace uroce {

struct Mac {
  std::array<uint8_t, 6> bytes{};

  static std::optional<Mac> parse(std::string_view text);
  static constexpr Mac broadcast() { return {{0xff, 0xff, 0xff, 0xff, 0xff, 0xff}}; }

  bool is_group() const { return (bytes[0] & 1) != 0; }
  std::array<uint8_t, 8> eui64() const;
  std::string text() const;
  bool operator==(const Mac& other) const {
    return load<uint32_t>(&bytes[0]) == load<uint32_t>(&other.bytes[0]) &&
           load<uint16_t>(&bytes[4]) == load<uint16_t>(&other.bytes[4]);
  }
};

struct Ip {
  std::array<uint8_t, 16> bytes{};

  static std::optional<Ip> parse(std::string_view text);
  static Ip from_v6(const void* sixteen) { return load<Ip>(sixteen); }
  static Ip from_v4(const void* four) {
    Ip ip;
    store(&ip.bytes[8], v4_marker | uint64_t{load<uint32_t>(four)} << 32);
    return ip;
  }
  static Ip link_local(const Mac& mac);

  bool is_v4() const { return high() == 0 && static_cast<uint32_t>(low()) == v4_marker; }
  const uint8_t* v4() const { return &bytes[12]; }
  bool is_unspecified() const { return high() == 0 && (low() == 0 || low() == v4_marker); }
  bool is_multicast() const { return is_v4() ? (bytes[12] >> 4) == 0xe : bytes[0] == 0xff; }
  bool is_loopback() const;
  bool is_link_local() const { return bytes[0] == 0xfe && (bytes[1] & 0xc0) == 0x80; }
  Mac multicast_mac() const;
  std::string text() const;

  bool operator==(const Ip& other) const { return high() == other.high() && low() == other.low(); }
  bool operator<(const Ip& other) const { return bytes < other.bytes; }

 private:
  static constexpr uint64_t v4_marker = 0xffff0000;

  uint64_t high() const { return load<uint64_t>(&bytes[0]); }
  uint64_t low() const { return load<uint64_t>(&bytes[8]); }
};

// An address with the length of its subnet's prefix.
struct Cidr {
  Ip ip;
  unsigned prefix = 0;

  // With no prefix length, IPv4 gets /24 and IPv6 gets /64.
  static std::optional<Cidr> parse(std::string_view text);

  bool contains(const Ip& other) const;
  std::string text() const;
  bool operator==(const Cidr&) const = default;
};

}  // namespace uroce
