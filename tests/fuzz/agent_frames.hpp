// Frames from host 2 for the agent of host 1: ARP, ND, ping, IGMP, MLD and the CM. Their checksums
// are right, so that changed bytes reach the code behind those checks.
#pragma once

#include "nic/net/discovery.hpp"
#include "tests/fuzz/input.hpp"
#include "tests/sim/rig/host.hpp"
#include "transport/cm/message.hpp"

namespace uroce::fuzz {

inline Ip group_of(bool ipv6) { return *Ip::parse(ipv6 ? "ff05::7" : "239.0.0.7"); }

// It keeps at least four bytes, which end with an ICMP or IGMP checksum.
inline rig::Buffer altered(Input& in, rig::Buffer bytes) {
  bytes.resize(std::max<size_t>(4, in.mostly(static_cast<uint16_t>(bytes.size())) % 4600));
  for (unsigned left = in.below(3); left != 0; --left) {
    const size_t at = in.below(bytes.size());
    bytes[at] = in.byte();
  }
  return bytes;
}

// `options` come between the IP header and the message.
inline rig::Buffer ip_frame(wire::Path path, uint8_t protocol, rig::Buffer message,
                            const rig::Buffer& options = {}) {
  path.hop_limit = 255;
  store_be16(&message[2], 0);
  store(&message[2], nic::icmp_checksum(path.source, path.destination, message));
  message.insert(message.begin(), options.begin(), options.end());
  rig::Buffer frame(nic::shortest_frame + message.size());
  uint8_t* const at = wire::write_envelope(frame.data(), path, protocol, message.size());
  frame.resize(std::ranges::copy(message, at).out - frame.data());
  return frame;
}

inline rig::Buffer arp_frame(Input& in) {
  constexpr size_t operation = wire::ethernet_bytes + 7;
  rig::Buffer frame = nic::solicitation({.mac = rig::mac_of(2)}, rig::ip_of(2), rig::ip_of(1));
  frame[operation] = static_cast<uint8_t>(1 + in.below(2));
  return altered(in, frame);
}

inline rig::Buffer nd_frame(Input& in) {
  const bool asks = in.below(2) == 0;
  rig::Buffer message(32);
  message[0] = asks ? 135 : 136;
  store(&message[8], rig::ip_of(asks ? 1 : 2, true));
  message[24] = asks ? 1 : 2;
  message[25] = 1;
  store(&message[26], rig::mac_of(2));
  return ip_frame(rig::path_between(2, 1, true), wire::ip_protocol::icmpv6, altered(in, message));
}

inline rig::Buffer ping_frame(Input& in, bool ipv6) {
  rig::Buffer message(16);
  message[0] = ipv6 ? 128 : 8;
  return ip_frame(rig::path_between(2, 1, ipv6),
                  ipv6 ? wire::ip_protocol::icmpv6 : wire::ip_protocol::icmp, altered(in, message));
}

inline rig::Buffer query_frame(Input& in, bool ipv6) {
  wire::Path path = rig::path_between(2, 1, ipv6);
  if (ipv6) path.source = *Ip::parse("fe80::2");
  path.destination = group_of(ipv6);
  path.destination_mac = path.destination.multicast_mac();
  rig::Buffer message((ipv6 ? 24 : 8) + 4 * in.below(2));  // The later versions' are longer.
  message[0] = ipv6 ? 130 : 0x11;
  message[ipv6 ? 4 : 1] = in.byte();
  if (!ipv6) return ip_frame(path, 2, altered(in, message));
  return ip_frame(path, 0, altered(in, message), {wire::ip_protocol::icmpv6, 0, 5, 2, 0, 0, 1, 0});
}

// Ids and QPNs come from a few values, so that messages meet connections.
inline rig::Buffer cm_frame(Input& in) {
  const auto type = static_cast<cm::Type>(static_cast<unsigned>(cm::Type::req) + in.below(9));
  const cm::Mad mad = cm::encode({.type = type,
                                  .local_id = cm::Id{in.below(4)},
                                  .remote_id = cm::Id{in.below(4)},
                                  .qpn = Qpn{2 + in.below(4)},
                                  .mtu = 3});
  const wire::Headers headers{.opcode = wire::op::ud | wire::op::send_only,
                              .dest_qpn = gsi_qpn,
                              .qkey = cm::gsi_qkey,
                              .source_qpn = gsi_qpn};
  const bool ipv6 = in.below(4) == 3;
  return rig::make_frame(rig::path_between(2, 1, ipv6), headers,
                         altered(in, {mad.begin(), mad.end()}));
}

inline rig::Buffer frame_for_agent(Input& in) {
  switch (const unsigned kind = in.below(8)) {
    case 0: return arp_frame(in);
    case 1: return nd_frame(in);
    case 2:
    case 3: return ping_frame(in, kind == 3);
    case 4:
    case 5: return query_frame(in, kind == 5);
    default: return cm_frame(in);
  }
}

}  // namespace uroce::fuzz
