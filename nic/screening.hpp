// The checks that a frame passes before any QP sees it: is it for this port, and is it whole?
#pragma once

#include "nic/frame.hpp"
#include "nic/port_state.hpp"
#include "transport/endpoint.hpp"
#include "transport/wire/icrc.hpp"
#include "transport/wire/icrc_slips.hpp"
#include "transport/wire/packet.hpp"

namespace uroce::nic {

inline uint64_t as_number(const Mac& mac) {
  uint64_t number = 0;
  store(&number, mac);
  return number;
}

inline Refusal wrong_pkey(uint16_t theirs, uint16_t ours) {
  return {.reason = Reason::pkey_mismatch,
          .expected = ours,
          .actual = theirs,
          .detail = uint64_t{ours} | wire::full_member,
          .field = theirs == ours ? "two limited members of a partition cannot talk"
                                  : "they are not of one partition"};
}

// `parsed` is what wire::parse() said. Another host's frame is called that, whatever else is
// wrong with it, and the other traffic on a link is nobody's mistake.
inline Objection check_addresses(const wire::Packet& packet, const Objection& parsed,
                                 const PortState& port) {
  if (!parsed && packet.destination_mac() == port.mac && port.find(packet.destination) != nullptr &&
      packet.ip.size() <= port.link_mtu && !port.disabled && port.admits_pkey(packet.pkey))
      [[likely]] {
    return std::nullopt;
  }
  if (packet.frame.empty() || (parsed && parsed->reason == Reason::not_roce)) return parsed;
  const Mac mac = packet.destination_mac();
  const bool for_group = packet.destination.is_multicast();
  const bool has_ip = !packet.destination.is_unspecified() || packet.has_bth;
  Objection refusal;
  if (!port.owns(mac) && !mac.is_group()) {
    refusal = Refusal{
        .reason = Reason::wrong_mac, .expected = as_number(port.mac), .actual = as_number(mac)};
  } else if (has_ip && !port.owns(packet.destination) &&
             !(for_group && packet.dest_qpn == multicast_qpn)) {
    refusal = Refusal{Reason::wrong_ip};
  } else if (port.disabled) {
    refusal = Refusal{Reason::device_down};
  } else if (!parsed && !port.admits_pkey(packet.pkey)) {
    return wrong_pkey(packet.pkey, port.pkey);
  } else if (!parsed && packet.ip.size() > port.link_mtu) {
    return Refusal{.reason = Reason::exceeds_link_mtu,
                   .expected = port.link_mtu,
                   .actual = packet.ip.size(),
                   .field = "incoming"};
  } else {
    return parsed;
  }
  return packet.has_bth ? refusal : Refusal{Reason::not_roce};
}

// The reason's answer says whether the packet is still taken.
inline Objection check_icrc(const Frame& frame, const wire::Packet& packet, IcrcPolicy policy,
                            const wire::CrcWay& crc) {
  if (policy == IcrcPolicy::ignore) return Refusal{Reason::icrc_ignored};
  if (frame.is_trusted()) return std::nullopt;
  const uint32_t expected = wire::compute_icrc(packet.ip, crc);
  const uint32_t actual = packet.icrc();
  if (actual == expected || wire::is_rxe_flush(packet.ip, crc)) return std::nullopt;
  return Refusal{policy == IcrcPolicy::warn ? Reason::icrc_tolerated : Reason::icrc_mismatch,
                 wire::shown_icrc(expected), wire::shown_icrc(actual)};
}

// Makes both checks, and calls `refuse` with what they find. Returns whether the packet goes on.
template <class Refuse>
bool passes_screening(const Frame& frame, const wire::Packet& packet, const Objection& parsed,
                      const PortState& port, const wire::CrcWay& crc, Refuse refuse) {
  if (const Objection refusal = check_addresses(packet, parsed, port)) {
    refuse(*refusal);
    return false;
  }
  const Objection refusal = check_icrc(frame, packet, port.icrc, crc);
  if (refusal) refuse(*refusal);
  return !refusal || describe(refusal->reason).answer == Answer::accepted;
}

// The incident of such a refusal, which names the sender's slip with its ICRC where there is one.
// `endpoint` is the QP that the packet was for, or null.
Incident screening_incident(const Refusal& refusal, const wire::Packet& packet,
                            transport::Endpoint* endpoint, wire::SlipFinder& slips, Time now);

// IGMP and MLD come with IP options, at which wire::parse() stops.
inline bool may_be_group_query(const wire::Envelope& frame) {
  return frame.destination.is_multicast() &&
         (frame.is_ipv4() ? frame.ip[9] == wire::ip_protocol::igmp
                          : frame.ip[6] == wire::ip_protocol::hop_by_hop);
}

inline bool is_for_neighbours(const wire::Envelope& frame) {
  return frame.ether_type == wire::ether_type::arp || frame.protocol == wire::ip_protocol::icmp ||
         frame.protocol == wire::ip_protocol::icmpv6 || may_be_group_query(frame);
}

}  // namespace uroce::nic
