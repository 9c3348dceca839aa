#include "explain/input/lookalikes.hpp"

#include "transport/wire/icrc.hpp"
#include "transport/wire/inet.hpp"
#include "transport/wire/opcode.hpp"

namespace uroce::explain {
namespace {

// A known opcode, version 0, and zeros in the reserved bits.
bool has_shape_of_bth(Bytes bth) {
  return bth.size() >= wire::bth_bytes && wire::info(bth[0]).name != nullptr &&
         (bth[1] & 15) == 0 && (bth[4] & 0x3f) == 0 && (bth[8] & 0x7f) == 0;
}

bool has_default_pkey(Bytes bth) {
  return (load_be16(&bth[2]) | wire::full_member) == wire::default_pkey;
}

std::optional<uint8_t> protocol_of(const Record& record) {
  if (record.bytes.size() < wire::ipv4_bytes) return std::nullopt;
  if (record.ether_type == wire::ether_type::ipv4) return record.bytes[9];
  if (record.ether_type == wire::ether_type::ipv6) return record.bytes[6];
  return std::nullopt;
}

}  // namespace

std::optional<uint16_t> port_of_lookalike(const Record& record) {
  const Bytes ip = record.bytes;
  const bool is_ipv4 = record.ether_type == wire::ether_type::ipv4;
  const size_t udp = is_ipv4 ? wire::ipv4_bytes : wire::ipv6_bytes;
  if (protocol_of(record) != wire::ip_protocol::udp || ip.size() < udp + wire::udp_bytes ||
      (is_ipv4 ? ip[0] != 0x45 || (load_be16(&ip[6]) & 0x1fff) != 0 : ip[0] >> 4 != 6)) {
    return std::nullopt;
  }
  const Bytes bth = ip.subspan(udp + wire::udp_bytes);
  const size_t size = udp + load_be16(&ip[udp + 4]);
  if (!has_shape_of_bth(bth) || size < udp + wire::udp_bytes + wire::bth_bytes + wire::icrc_bytes)
    return std::nullopt;
  const bool is_roce = has_default_pkey(bth) ||
                       (size <= ip.size() && wire::compute_icrc(ip.first(size)) ==
                                                 load<uint32_t>(&ip[size - wire::icrc_bytes]));
  return is_roce ? std::optional(load_be16(&ip[udp + 2])) : std::nullopt;
}

bool hides_roce(const Record& record) {
  constexpr size_t deepest = 192;
  constexpr uint8_t tcp = 6;
  // ICMP quotes packets, and a TCP stream may be a capture on its way.
  const uint8_t protocol = protocol_of(record).value_or(0);
  if (protocol == tcp || protocol == wire::ip_protocol::icmp ||
      protocol == wire::ip_protocol::icmpv6)
    return false;
  const Bytes bytes = record.bytes;
  for (size_t at = 0; at + 2 <= std::min(bytes.size(), deepest); ++at) {
    const uint16_t word = load_be16(&bytes[at]);
    if (word != wire::roce_port && word != wire::ether_type::roce_v1) continue;
    const size_t bth = at + (word == wire::roce_port ? wire::udp_bytes - 2 : 2 + wire::grh_bytes);
    if (bth < bytes.size() && has_shape_of_bth(bytes.subspan(bth)) &&
        (load_be16(&bytes[bth + 2]) & ~wire::full_member) != 0) {
      return true;
    }
  }
  return false;
}

}  // namespace uroce::explain
