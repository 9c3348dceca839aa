#include "emulator/explain/icrc_slips.hpp"

#include <zlib.h>

#include <algorithm>

#include "transport/wire/icrc.hpp"
#include "transport/wire/inet.hpp"
#include "transport/wire/opcode.hpp"

namespace uroce::explain {
namespace {

// The fields that count as all ones.
namespace masked {
constexpr unsigned traffic_class = 1;
constexpr unsigned hop_limit = 2;
constexpr unsigned checksum_or_flow_label = 4;
constexpr unsigned udp_checksum = 8;
constexpr unsigned bth_byte = 16;
constexpr unsigned all = 31;
}  // namespace masked

struct Recipe {
  unsigned masks = masked::all;
  bool prefix = true;
  size_t left_out = 0;  // Bytes at the end.
};

uint32_t cook(Bytes ip, bool is_ipv4, const Recipe& recipe) {
  constexpr size_t prefix_bytes = 8;
  const size_t udp = is_ipv4 ? wire::ipv4_bytes : wire::ipv6_bytes;
  const size_t headers = udp + wire::udp_bytes + wire::bth_bytes;
  std::array<uint8_t, prefix_bytes + wire::ipv6_bytes + wire::udp_bytes + wire::bth_bytes> copy;
  copy.fill(0xff);
  uint8_t* const at = &copy[prefix_bytes];
  std::ranges::copy(ip.first(headers), at);
  const auto mask = [&](unsigned field, size_t offset, uint32_t bits) {
    if (recipe.masks & field) store_be32(at + offset, load_be32(at + offset) | bits);
  };
  mask(masked::traffic_class, 0, is_ipv4 ? 0x00ff0000 : 0x0ff00000);
  mask(masked::hop_limit, is_ipv4 ? 8 : 7, 0xff000000);
  mask(masked::checksum_or_flow_label, is_ipv4 ? 8 : 0, is_ipv4 ? 0xffff : 0xfffff);
  mask(masked::udp_checksum, udp + 4, 0xffff);
  mask(masked::bth_byte, udp + wire::udp_bytes + 4, 0xff000000);
  const uint8_t* const start = recipe.prefix ? copy.data() : at;
  const auto crc = crc32_z(0, start, at + headers - start);
  return static_cast<uint32_t>(
      crc32_z(crc, &ip[headers], ip.size() - headers - wire::icrc_bytes - recipe.left_out));
}

const char* name_unmasked(unsigned fields, bool is_ipv4) {
  switch (fields) {
    case masked::traffic_class: return is_ipv4 ? "TOS" : "the traffic class";
    case masked::hop_limit: return is_ipv4 ? "TTL" : "the hop limit";
    case masked::checksum_or_flow_label: return is_ipv4 ? "the IP checksum" : "the flow label";
    case masked::udp_checksum: return "the UDP checksum";
    case masked::bth_byte: return "the BTH's fifth byte";
    case masked::all: return "all of them";
    default: return "several of them";
  }
}

}  // namespace

Verdict check_icrc(Bytes ip, bool is_ipv4) {
  const bool plain = ip[0] >> 4 == (is_ipv4 ? 4 : 6);
  const uint32_t expected = plain ? wire::compute_icrc(ip) : cook(ip, is_ipv4, {});
  const auto actual = load<uint32_t>(&ip[ip.size() - wire::icrc_bytes]);
  if (actual == expected) return std::nullopt;
  if (actual == 0) return Refusal{Reason::icrc_zero, expected};
  if (actual == __builtin_bswap32(expected))
    return Refusal{Reason::icrc_byte_swapped, expected, actual};

  const size_t bth = (is_ipv4 ? wire::ipv4_bytes : wire::ipv6_bytes) + wire::udp_bytes;
  const size_t pad = ip[bth + 1] >> 4 & 3;
  if (pad != 0 && ip.size() >= bth + wire::bth_bytes + pad + wire::icrc_bytes &&
      actual == cook(ip, is_ipv4, {.left_out = pad})) {
    return Refusal{Reason::icrc_without_padding, expected, actual, pad};
  }
  if (actual == cook(ip, is_ipv4, {.prefix = false}))
    return Refusal{Reason::icrc_without_prefix, expected, actual};

  // A CRC is linear, so each field changes it by a value of its own, and five passes try all 31.
  std::array<uint32_t, masked::all + 1> change{};
  for (unsigned fields = 1; fields <= masked::all; ++fields) {
    const unsigned lowest = fields & -fields;
    change[fields] = fields == lowest
                         ? expected ^ cook(ip, is_ipv4, {.masks = masked::all ^ fields})
                         : change[lowest] ^ change[fields ^ lowest];
    if (actual == (expected ^ change[fields]))
      return Refusal{Reason::icrc_unmasked, expected, actual, 0, name_unmasked(fields, is_ipv4)};
  }
  return Refusal{Reason::icrc_mismatch, expected, actual};
}

}  // namespace uroce::explain
