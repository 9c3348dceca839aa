// The checks that a frame passes before any QP sees it: is it for this port, and is it whole?
#pragma once

#include "nic/port_state.hpp"
#include "transport/wire/icrc.hpp"
#include "transport/wire/icrc_slips.hpp"
#include "transport/wire/packet.hpp"

namespace uroce::emulator {

inline uint64_t as_number(const Mac& mac) {
  uint64_t number = 0;
  store(&number, mac);
  return number;
}

// `parsed` is what wire::parse() said. Another host's frame is called that, whatever else is
// wrong with it, and the other traffic on a link is nobody's mistake.
inline Verdict check_addresses(const wire::Packet& packet, const Verdict& parsed,
                               const PortState& port) {
  if (!parsed && packet.destination_mac() == port.mac && port.find(packet.destination) != nullptr &&
      packet.ip.size() <= port.link_mtu) [[likely]] {
    return std::nullopt;
  }
  if (packet.frame.empty() || (parsed && parsed->reason == Reason::not_roce)) return parsed;
  const Mac mac = packet.destination_mac();
  const bool for_group = packet.destination.is_multicast();
  const bool has_ip = !packet.destination.is_unspecified() || packet.has_bth;
  Verdict refusal;
  if (!port.owns(mac) && !mac.is_group()) {
    refusal = Refusal{Reason::wrong_mac, as_number(port.mac), as_number(mac)};
  } else if (has_ip && !port.owns(packet.destination) &&
             !(for_group && packet.dest_qpn == multicast_qpn)) {
    refusal = Refusal{Reason::wrong_ip};
  } else if (!parsed && packet.ip.size() > port.link_mtu) {
    return Refusal{Reason::exceeds_link_mtu, port.link_mtu, packet.ip.size(), 0, "incoming"};
  } else {
    return parsed;
  }
  return packet.has_bth ? refusal : Refusal{Reason::not_roce};
}

// The reason's answer says whether the packet is still taken.
inline Verdict check_icrc(const wire::Packet& packet, IcrcPolicy policy) {
  if (policy == IcrcPolicy::ignore) return Refusal{Reason::icrc_ignored};
  const uint32_t expected = wire::compute_icrc(packet.ip);
  const uint32_t actual = packet.icrc();
  if (actual == expected) return std::nullopt;
  return Refusal{policy == IcrcPolicy::warn ? Reason::icrc_tolerated : Reason::icrc_mismatch,
                 wire::shown_icrc(expected), wire::shown_icrc(actual)};
}

// The sender's slip with its ICRC, if that is why the frame was refused or only tolerated.
inline Verdict find_icrc_slip(Reason reason, const wire::Packet& packet, wire::SlipFinder& slips,
                              Time now) {
  const bool is_tolerated = reason == Reason::icrc_tolerated;
  const bool is_wrong = is_tolerated || reason == Reason::icrc_mismatch;
  const bool is_short = reason == Reason::frame_truncated || reason == Reason::udp_length_mismatch;
  if ((!is_wrong && !is_short) || packet.protocol != wire::ip_protocol::udp) return std::nullopt;
  // A port that tolerates them takes such packets at its full rate, and must not pay for each.
  if (is_tolerated && !slips.take_search(now)) return std::nullopt;
  const Bytes held = packet.frame.subspan(packet.ip.data() - packet.frame.data());
  if (auto slip = wire::check_lengths_count_icrc(held, packet.is_ipv4())) return slip;
  if (!is_wrong) return std::nullopt;
  const Refusal slip = slips.name(packet.ip, packet.is_ipv4(), now);
  return slip.reason == Reason::icrc_mismatch ? Verdict() : slip;
}

// IGMP and MLD come with IP options, at which wire::parse() stops.
inline bool may_be_group_query(const wire::Envelope& frame) {
  constexpr uint8_t igmp = 2;
  constexpr uint8_t hop_by_hop = 0;
  return frame.destination.is_multicast() &&
         (frame.is_ipv4() ? frame.ip[9] == igmp : frame.ip[6] == hop_by_hop);
}

inline bool is_for_neighbours(const wire::Envelope& frame) {
  return frame.ether_type == wire::ether_type::arp || frame.protocol == wire::ip_protocol::icmp ||
         frame.protocol == wire::ip_protocol::icmpv6 || may_be_group_query(frame);
}

}  // namespace uroce::emulator
