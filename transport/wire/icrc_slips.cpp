#include "transport/wire/icrc_slips.hpp"

#include <isa-l/crc.h>

#include <algorithm>
#include <array>
#include <utility>

#include "transport/wire/icrc.hpp"
#include "transport/wire/inet.hpp"
#include "transport/wire/opcode.hpp"

namespace uroce::wire {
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

// One way of computing an ICRC. The defaults are the right way.
struct Recipe {
  unsigned masks = masked::all;
  bool prefix = true;
  bool high_bit_first = false;
  size_t left_out = 0;        // Bytes at the end.
  size_t claimed_length = 0;  // What the IP and UDP lengths said, if not what they say.
};

uint32_t cook(Bytes ip, bool is_ipv4, const Recipe& recipe) {
  constexpr size_t prefix_bytes = 8;
  const size_t udp = ip_header_bytes(is_ipv4);
  const size_t headers = udp + udp_bytes + bth_bytes;
  std::array<uint8_t, prefix_bytes + ipv6_bytes + udp_bytes + bth_bytes> copy;
  copy.fill(0xff);
  uint8_t* const at = &copy[prefix_bytes];
  std::ranges::copy(ip.first(headers), at);
  if (recipe.claimed_length != 0) set_lengths(at, is_ipv4, recipe.claimed_length);
  const auto mask = [&](unsigned field, size_t offset, uint32_t bits) {
    if (recipe.masks & field) store_be32(at + offset, load_be32(at + offset) | bits);
  };
  mask(masked::traffic_class, 0, is_ipv4 ? 0x00ff0000 : 0x0ff00000);
  mask(masked::hop_limit, is_ipv4 ? 8 : 7, 0xff000000);
  mask(masked::checksum_or_flow_label, is_ipv4 ? 8 : 0, is_ipv4 ? 0xffff : 0xfffff);
  mask(masked::udp_checksum, udp + 4, 0xffff);
  mask(masked::bth_byte, udp + udp_bytes + 4, 0xff000000);
  const uint8_t* const start = recipe.prefix ? copy.data() : at;
  const auto extend = recipe.high_bit_first ? crc32_ieee : crc32_gzip_refl;
  return extend(extend(0, start, at + headers - start), &ip[headers],
                ip.size() - headers - icrc_bytes - recipe.left_out);
}

uint32_t reverse_bits(uint32_t value) {
  value = (value & 0x55555555) << 1 | (value >> 1 & 0x55555555);
  value = (value & 0x33333333) << 2 | (value >> 2 & 0x33333333);
  return __builtin_bswap32((value & 0x0f0f0f0f) << 4 | (value >> 4 & 0x0f0f0f0f));
}

// A packet, with the ICRC that it has and the one that it should have.
struct Suspect {
  Suspect(Bytes packet, bool v4)
      : ip(packet),
        is_ipv4(v4),
        right(ip[0] >> 4 == (v4 ? 4 : 6) ? compute_icrc(ip) : by({})),
        sent(load<uint32_t>(&ip[ip.size() - icrc_bytes])) {}

  uint32_t by(const Recipe& recipe) const { return cook(ip, is_ipv4, recipe); }
  // A sender with one slip may well have the byte order wrong too.
  bool has(uint32_t icrc) const { return sent == icrc || sent == __builtin_bswap32(icrc); }
  Refusal refusal(Reason reason, const char* field = "", uint64_t detail = 0) const {
    return {.reason = reason,
            .expected = shown_icrc(right),
            .actual = shown_icrc(sent),
            .detail = detail,
            .field = field};
  }

  Bytes ip;
  bool is_ipv4;
  uint32_t right;
  uint32_t sent;
};

// These need no further pass over the packet.
Objection slip_in_the_result(const Suspect& packet) {
  if (packet.sent == 0) return packet.refusal(Reason::icrc_zero);
  if (packet.has(packet.right)) return packet.refusal(Reason::icrc_byte_swapped);
  if (packet.has(~packet.right)) return packet.refusal(Reason::icrc_not_inverted);
  if (packet.has(reverse_bits(packet.right)))
    return packet.refusal(Reason::icrc_bit_order, "the result's bits are reversed");
  return std::nullopt;
}

Objection high_bit_first(const Suspect& packet) {
  const uint32_t icrc = packet.by({.high_bit_first = true});
  if (!packet.has(icrc) && !packet.has(reverse_bits(icrc))) return std::nullopt;
  return packet.refusal(Reason::icrc_bit_order, "each byte went in highest bit first");
}

Objection without_padding(const Suspect& packet) {
  const size_t bth = ip_header_bytes(packet.is_ipv4) + udp_bytes;
  const size_t pad = packet.ip[bth + 1] >> 4 & 3;
  if (pad == 0 || packet.ip.size() < bth + bth_bytes + pad + icrc_bytes ||
      !packet.has(packet.by({.left_out = pad}))) {
    return std::nullopt;
  }
  return packet.refusal(Reason::icrc_without_padding, "", pad);
}

Objection without_prefix(const Suspect& packet) {
  if (!packet.has(packet.by({.prefix = false}))) return std::nullopt;
  return packet.refusal(Reason::icrc_without_prefix);
}

Objection over_short_lengths(const Suspect& packet) {
  if (!packet.has(packet.by({.claimed_length = packet.ip.size() - icrc_bytes})))
    return std::nullopt;
  return packet.refusal(Reason::icrc_outside_lengths,
                        "it was computed while the IP and UDP lengths still left it out");
}

Objection with_no_mask(const Suspect& packet) {
  if (!packet.has(packet.by({.masks = 0}))) return std::nullopt;
  return packet.refusal(Reason::icrc_unmasked, "all of them");
}

const char* name_unmasked(unsigned fields, bool is_ipv4) {
  switch (fields) {
    case masked::traffic_class: return is_ipv4 ? "TOS" : "the traffic class";
    case masked::hop_limit: return is_ipv4 ? "TTL" : "the hop limit";
    case masked::checksum_or_flow_label: return is_ipv4 ? "the IP checksum" : "the flow label";
    case masked::udp_checksum: return "the UDP checksum";
    case masked::bth_byte: return "the BTH's fifth byte";
    default: return "several of them";
  }
}

// A CRC is linear, so each field changes it by a value of its own, and five passes try all 30.
Objection with_some_masks(const Suspect& packet) {
  std::array<uint32_t, masked::all> change{};
  for (unsigned fields = 1; fields < masked::all; ++fields) {
    const unsigned lowest = fields & -fields;
    change[fields] = fields == lowest ? packet.right ^ packet.by({.masks = masked::all ^ fields})
                                      : change[lowest] ^ change[fields ^ lowest];
    if (packet.has(packet.right ^ change[fields]))
      return packet.refusal(Reason::icrc_unmasked, name_unmasked(fields, packet.is_ipv4));
  }
  return std::nullopt;
}

constexpr std::array slips{without_padding, without_prefix, over_short_lengths,
                           high_bit_first,  with_no_mask,   with_some_masks};

// Sets `found` to the slip's index, if there is one.
Refusal search(const Suspect& packet, std::optional<size_t>& found) {
  for (size_t index = 0; index < slips.size(); ++index) {
    if (const Objection slip = slips[index](packet)) {
      found = index;
      return *slip;
    }
  }
  found.reset();
  return packet.refusal(Reason::icrc_mismatch);
}

}  // namespace

Objection check_icrc(Bytes ip, bool is_ipv4) {
  const Suspect packet(ip, is_ipv4);
  if (packet.sent == packet.right || is_rxe_flush(ip)) return std::nullopt;
  if (auto slip = slip_in_the_result(packet)) return slip;
  std::optional<size_t> found;
  return search(packet, found);
}

Objection check_lengths_count_icrc(Bytes held, bool is_ipv4) {
  const size_t udp = ip_header_bytes(is_ipv4);
  const size_t least = udp + udp_bytes + bth_bytes + icrc_bytes;
  if (held.size() < least) return std::nullopt;
  const size_t by_ip = is_ipv4 ? load_be16(&held[2]) : ipv6_bytes + load_be16(&held[4]);
  const size_t by_udp = udp + load_be16(&held[udp + 4]);
  const size_t length = std::min(by_ip, by_udp) + icrc_bytes;
  if (length < least || length > held.size() ||
      (by_ip != by_udp && std::max(by_ip, by_udp) != length)) {
    return std::nullopt;
  }
  Suspect packet(held.first(length), is_ipv4);
  const uint32_t over_these_lengths =
      std::exchange(packet.right, packet.by({.claimed_length = length}));
  if (!packet.has(over_these_lengths) && !packet.has(packet.right)) return std::nullopt;
  Refusal refusal = packet.refusal(Reason::icrc_outside_lengths,
                                   by_ip == by_udp  ? "the IP and UDP lengths end before it"
                                   : by_ip < by_udp ? "the IP length ends before it"
                                                    : "the UDP length ends before it");
  refusal.length = length;
  return refusal;
}

Refusal SlipFinder::name(Bytes ip, bool is_ipv4, Time now) {
  const Suspect packet(ip, is_ipv4);
  if (const Objection slip = slip_in_the_result(packet)) return *slip;
  if (latest_) {
    if (const Objection slip = slips[*latest_](packet)) return *slip;
  }
  return take_search(now) ? search(packet, latest_) : packet.refusal(Reason::icrc_mismatch);
}

bool SlipFinder::take_search(Time now) {
  constexpr Duration period = std::chrono::milliseconds(100);
  constexpr uint32_t ration = 256;
  if (now >= next_ration_) {
    next_ration_ = now + period;
    searches_left_ = ration;
  }
  if (searches_left_ == 0) return false;
  --searches_left_;
  return true;
}

}  // namespace uroce::wire
