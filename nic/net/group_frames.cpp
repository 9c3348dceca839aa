// The formats are those of RFC 2236 and 3376 for IGMP, and of RFC 2710 and 3810 for MLD.
#include "nic/net/group_frames.hpp"

namespace uroce::nic {
namespace {

using namespace std::chrono_literals;
using wire::ip_protocol::hop_by_hop;
using wire::ip_protocol::igmp;

constexpr uint8_t igmp_query = 0x11;
constexpr uint8_t mld_query = 130;
constexpr size_t igmp_bytes = 8;  // Of each message of the older versions.
constexpr size_t mld_bytes = 24;
constexpr size_t records_per_report = 24;  // They fit 576 bytes.

// Large waits are floating-point numbers, with three bits of exponent.
unsigned decode_wait(unsigned code, unsigned mantissa_bits) {
  if (code >> (mantissa_bits + 3) == 0) return code;
  const unsigned one = 1U << mantissa_bits;
  return (one | (code & (one - 1))) << (((code >> mantissa_bits) & 7) + 3);
}

std::optional<GroupQuery> parse_igmp(Bytes ip) {
  const size_t header = 4 * (ip[0] & 0xfU);
  const size_t length = load_be16(&ip[2]);
  if (ip[9] != igmp || header < wire::ipv4_bytes || length > ip.size() ||
      length < header + igmp_bytes)
    return std::nullopt;
  const Bytes message = ip.subspan(header, length - header);
  if (message[0] != igmp_query || wire::checksum_finish(wire::checksum_add(message)) != 0)
    return std::nullopt;
  const Ip group = Ip::from_v4(&message[4]);
  const unsigned code = message[1];
  if (message.size() > igmp_bytes)
    return {{true, GroupProtocol::igmp3_or_mld2, group, decode_wait(code, 4) * 100ms}};
  if (code == 0) return {{true, GroupProtocol::igmp1, {}, 10s}};
  return {{true, GroupProtocol::igmp2_or_mld1, group, code * 100ms}};
}

std::optional<GroupQuery> parse_mld(const wire::Envelope& frame) {
  const Bytes payload = frame.ip_payload();
  if (frame.ip[6] != hop_by_hop || !frame.source.is_link_local() || payload.size() < 2 ||
      payload[0] != wire::ip_protocol::icmpv6)
    return std::nullopt;
  const size_t options = 8 * (payload[1] + size_t{1});
  if (payload.size() < options + mld_bytes) return std::nullopt;
  const Bytes message = payload.subspan(options);
  if (message[0] != mld_query || icmp_checksum(frame.source, frame.destination, message) != 0)
    return std::nullopt;
  const Ip group = Ip::from_v6(&message[8]);
  const unsigned code = load_be16(&message[4]);
  if (message.size() == mld_bytes)
    return {{false, GroupProtocol::igmp2_or_mld1, group, code * 1ms}};
  return {{false, GroupProtocol::igmp3_or_mld2, group, decode_wait(code, 12) * 1ms}};
}

void append(FrameBytes& message, const Ip& ip) {
  for (const uint8_t byte : Bytes(ip.bytes).last(ip.is_v4() ? 4 : 16)) message.push_back(byte);
}

// MLD comes from the link-local address. IGMP may come from 0.0.0.0, if the port has no other.
Ip source_for(const PortState& port, bool v4) {
  const auto found = std::ranges::find_if(port.gids, [&](const PortAddress& address) {
    return !address.is_free() && (v4 ? address.cidr.ip.is_v4() : address.cidr.ip.is_link_local());
  });
  return found != port.gids.end() ? found->cidr.ip : Ip{};
}

// Each goes one hop, with the Router Alert option.
FrameBytes frame_for(const PortState& port, const Ip& destination, FrameBytes message) {
  constexpr uint8_t network_control = 0xc0;
  const bool v4 = destination.is_v4();
  const Ip source = source_for(port, v4);
  store(&message[2], v4 ? wire::checksum_finish(wire::checksum_add(message))
                        : icmp_checksum(source, destination, message));
  const FrameBytes alert =
      v4 ? FrameBytes{0x94, 4, 0, 0} : FrameBytes{wire::ip_protocol::icmpv6, 0, 5, 2, 0, 0, 1, 0};
  const wire::Path path{.source_mac = port.mac,
                        .destination_mac = destination.multicast_mac(),
                        .vlan = port.vlan,
                        .source = source,
                        .destination = destination,
                        .traffic_class = v4 ? network_control : uint8_t{0},
                        .hop_limit = 1};
  FrameBytes frame(shortest_frame + alert.size() + message.size());
  uint8_t* const options = wire::write_envelope(frame.data(), path, v4 ? igmp : hop_by_hop,
                                                alert.size() + message.size());
  const uint8_t* end = std::ranges::copy(message, std::ranges::copy(alert, options).out).out;
  if (v4) {  // The option is part of the header.
    uint8_t* const ip = options - wire::ipv4_bytes;
    ++ip[0];
    store_be16(ip + 10, 0);
    store(ip + 10, wire::checksum_finish(wire::checksum_add({ip, options + alert.size()})));
  }
  frame.resize(std::max(static_cast<size_t>(end - frame.data()), shortest_frame));
  return frame;
}

// A member of a group wants all its sources, so it excludes none. One that left includes none.
FrameBytes report_of_many(const PortState& port, GroupNews news, std::span<const Ip> groups) {
  constexpr uint8_t is_exclude = 2;
  constexpr uint8_t to_include = 3;
  constexpr uint8_t to_exclude = 4;
  const bool v4 = groups.front().is_v4();
  const uint8_t record = news == GroupNews::joined ? to_exclude
                         : news == GroupNews::left ? to_include
                                                   : is_exclude;
  FrameBytes message(8);
  message[0] = v4 ? 0x22 : 143;
  message[7] = static_cast<uint8_t>(groups.size());
  for (const Ip& group : groups) {
    message.resize(message.size() + 4);
    message[message.size() - 4] = record;
    append(message, group);
  }
  return frame_for(port, *Ip::parse(v4 ? "224.0.0.22" : "ff02::16"), std::move(message));
}

FrameBytes report_of_one(const PortState& port, GroupProtocol protocol, GroupNews news,
                         const Ip& group) {
  const bool v4 = group.is_v4();
  const bool left = news == GroupNews::left;
  FrameBytes message(v4 ? 4 : 8);
  if (protocol == GroupProtocol::igmp1) {
    message[0] = 0x12;
  } else if (v4) {
    message[0] = left ? 0x17 : 0x16;
  } else {
    message[0] = left ? 132 : 131;
  }
  append(message, group);
  const Ip all_routers = *Ip::parse(v4 ? "224.0.0.2" : "ff02::2");
  return frame_for(port, left ? all_routers : group, std::move(message));
}

}  // namespace

std::optional<GroupQuery> parse_query(const wire::Envelope& frame) {
  if (frame.is_ipv4() && frame.ip.size() >= wire::ipv4_bytes) return parse_igmp(frame.ip);
  if (frame.ether_type == wire::ether_type::ipv6 && frame.ip.size() >= wire::ipv6_bytes)
    return parse_mld(frame);
  return std::nullopt;
}

std::vector<FrameBytes> group_reports(const PortState& port, GroupProtocol protocol, GroupNews news,
                                      std::span<const Ip> groups) {
  std::vector<FrameBytes> frames;
  if (protocol == GroupProtocol::igmp1 && news == GroupNews::left) return frames;  // It has none.
  const bool many = protocol == GroupProtocol::igmp3_or_mld2;
  while (!groups.empty()) {
    const auto some = groups.first(many ? std::min(groups.size(), records_per_report) : 1);
    frames.push_back(many ? report_of_many(port, news, some)
                          : report_of_one(port, protocol, news, some.front()));
    groups = groups.subspan(some.size());
  }
  return frames;
}

}  // namespace uroce::nic
