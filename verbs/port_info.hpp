// The port, as verbs, sysfs and netlink describe it.
#pragma once

#include <array>
#include <string>
#include <vector>

#include "common/address.hpp"
#include "common/limits.hpp"

namespace uroce::verbs {

struct PortInfo {
  struct Gid {
    Ip ip;                  // All zeros in a free entry.
    std::string interface;  // Empty if the kernel has none behind it.
  };
  // InfiniBand's codes for a link's width and its lanes' speed, and sysfs's words for both.
  struct Rate {
    uint8_t width;
    uint8_t speed;
    const char* text;
  };

  static constexpr uint32_t capabilities = 1U << 16 | 1U << 26;  // A CM, and GIDs that are IPs.

  uint8_t state() const { return up ? 4 : 1; }           // ACTIVE or DOWN.
  uint8_t physical_state() const { return up ? 5 : 3; }  // LinkUp or Disabled.

  // An unknown speed counts as 10 Gb/s.
  Rate rate() const {
    constexpr uint8_t x1 = 1, x4 = 2, sdr = 1, qdr = 4, edr = 32, hdr = 64;
    if (speed_mbps != 0 && speed_mbps < 10'000) return {x1, sdr, "2.5 Gb/sec (1X SDR)"};
    if (speed_mbps < 25'000) return {x1, qdr, "10 Gb/sec (1X QDR)"};
    if (speed_mbps < 40'000) return {x1, edr, "25 Gb/sec (1X EDR)"};
    if (speed_mbps < 100'000) return {x4, qdr, "40 Gb/sec (4X QDR)"};
    if (speed_mbps < 200'000) return {x4, edr, "100 Gb/sec (4X EDR)"};
    return {x4, hdr, "200 Gb/sec (4X HDR)"};
  }

  std::array<uint8_t, 8> guid{};
  bool up = false;
  uint32_t rdma_mtu = 0;
  uint32_t speed_mbps = 0;  // 0 if unknown.
  std::vector<Gid> gids{};
  uint16_t pkey = 0xffff;  // The one entry of its table.
  uint32_t link_mtu = limits::link_mtu;
};

}  // namespace uroce::verbs
