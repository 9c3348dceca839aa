#include "nic/net/discovery.hpp"

namespace uroce::nic {
namespace {

struct Arp {
  static constexpr uint8_t request = 1;
  static constexpr uint8_t reply = 2;

  std::array<uint8_t, 7> kind{0, 1, 8, 0, 6, 4, 0};  // IPv4 over Ethernet.
  uint8_t operation = 0;
  Mac sender_mac{};
  std::array<uint8_t, 4> sender_ip{};
  Mac target_mac{};
  std::array<uint8_t, 4> target_ip{};
};
static_assert(sizeof(Arp) == 28);

// A neighbour solicitation or advertisement, with its link-layer address option.
struct Nd {
  static constexpr uint8_t solicitation = 135;
  static constexpr uint8_t advertisement = 136;
  static constexpr uint8_t solicited_override = 0x60;
  static constexpr uint8_t hop_limit = 255;
  static constexpr size_t without_option = 24;

  uint8_t type = 0;
  std::array<uint8_t, 3> code_and_checksum{};
  std::array<uint8_t, 4> flags{};
  Ip target{};
  uint8_t option = 0;  // 1: the source's address. 2: the target's.
  uint8_t option_words = 1;
  Mac mac{};
};
static_assert(sizeof(Nd) == 32);

FrameBytes finished(FrameBytes frame, const uint8_t* end) {
  frame.resize(std::max(static_cast<size_t>(end - frame.data()), shortest_frame));
  return frame;
}

FrameBytes arp_frame(const wire::Path& path, const Arp& arp) {
  FrameBytes frame(shortest_frame);
  store(wire::write_ethernet(frame.data(), path, wire::ether_type::arp), arp);
  return frame;
}

FrameBytes icmp_frame(const wire::Path& path, Bytes message) {
  FrameBytes frame(shortest_frame + message.size());
  const uint8_t protocol =
      path.source.is_v4() ? wire::ip_protocol::icmp : wire::ip_protocol::icmpv6;
  uint8_t* at = wire::write_envelope(frame.data(), path, protocol, message.size());
  std::ranges::copy(message, at);
  store_be16(at + 2, 0);
  store(at + 2, icmp_checksum(path.source, path.destination, {at, message.size()}));
  return finished(std::move(frame), at + message.size());
}

// The kernel sees no tagged frame unless it has a device for that VLAN.
bool is_ours_to_answer(const Ip& ip, const wire::Envelope& frame, const PortState& port) {
  const PortAddress* address = port.find(ip);
  return address != nullptr && (!address->in_kernel || frame.vlan != wire::untagged);
}

Discovery examine_arp(const wire::Envelope& frame, const PortState& port) {
  if (frame.ip.size() < sizeof(Arp)) return {};
  const auto arp = load<Arp>(frame.ip.data());
  if (arp.kind != Arp{}.kind) return {};
  Discovery result{.learned = {{Ip::from_v4(&arp.sender_ip), arp.sender_mac}}};
  if (arp.operation == Arp::request &&
      is_ours_to_answer(Ip::from_v4(&arp.target_ip), frame, port)) {
    result.reply = arp_frame({port.mac, arp.sender_mac, frame.vlan}, {.operation = Arp::reply,
                                                                      .sender_mac = port.mac,
                                                                      .sender_ip = arp.target_ip,
                                                                      .target_mac = arp.sender_mac,
                                                                      .target_ip = arp.sender_ip});
  }
  return result;
}

Discovery examine_nd(const wire::Envelope& frame, const PortState& port) {
  const Bytes message = frame.ip_payload();
  if (message.size() < Nd::without_option || frame.ip[7] != Nd::hop_limit) return {};
  Nd nd;
  std::copy_n(message.begin(), std::min(message.size(), sizeof nd),
              reinterpret_cast<uint8_t*>(&nd));
  if (nd.type == Nd::advertisement) {
    return {.learned = {{nd.target, nd.option == 2 ? nd.mac : frame.source_mac()}}};
  }
  // A probe with no source is duplicate address detection, perhaps the kernel's own.
  if (frame.source.is_unspecified() || nd.target.is_v4() ||
      !is_ours_to_answer(nd.target, frame, port))
    return {};
  wire::Path path = wire::Path::back_to(frame, port.mac);
  path.source = nd.target;
  path.hop_limit = Nd::hop_limit;
  const Nd answer{.type = Nd::advertisement,
                  .flags = {Nd::solicited_override},
                  .target = nd.target,
                  .option = 2,
                  .mac = port.mac};
  return {.reply = icmp_frame(path, bytes_of(answer))};
}

Discovery examine_icmp(const wire::Envelope& frame, const PortState& port) {
  constexpr size_t icmp_header_bytes = 8;
  const bool v4 = frame.is_ipv4();
  const Bytes message = frame.ip_payload();
  if (v4 != (frame.protocol == wire::ip_protocol::icmp) || v4 != frame.source.is_v4() ||
      v4 != frame.destination.is_v4() || message.size() < icmp_header_bytes ||
      icmp_checksum(frame.source, frame.destination, message) != 0) {
    return {};
  }
  if (!v4 && (message[0] == Nd::solicitation || message[0] == Nd::advertisement))
    return examine_nd(frame, port);
  const uint8_t echo_request = v4 ? 8 : 128;
  const uint8_t echo_reply = v4 ? 0 : 129;
  if (message[0] != echo_request || !is_ours_to_answer(frame.destination, frame, port)) return {};
  FrameBytes echo(message.begin(), message.end());
  echo[0] = echo_reply;
  return {.reply = icmp_frame(wire::Path::back_to(frame, port.mac), echo)};
}

}  // namespace

uint16_t icmp_checksum(const Ip& source, const Ip& destination, Bytes message) {
  uint64_t sum = wire::checksum_add(message);
  if (!source.is_v4()) {
    sum = wire::checksum_add(destination.bytes, wire::checksum_add(source.bytes, sum));
    sum += __builtin_bswap16(static_cast<uint16_t>(message.size()));
    sum += __builtin_bswap16(wire::ip_protocol::icmpv6);
  }
  return wire::checksum_finish(sum);
}

Ip solicited_node_group(const Ip& address) {
  return {{0xff, 2, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1, 0xff, address.bytes[13], address.bytes[14],
           address.bytes[15]}};
}

Discovery examine(const wire::Envelope& frame, const PortState& port) {
  if (!port.owns(frame.destination_mac()) && !frame.destination_mac().is_group()) return {};
  if (frame.ether_type == wire::ether_type::arp) return examine_arp(frame, port);
  const bool is_icmp =
      frame.protocol == wire::ip_protocol::icmp || frame.protocol == wire::ip_protocol::icmpv6;
  return is_icmp ? examine_icmp(frame, port) : Discovery{};
}

FrameBytes solicitation(const PortState& port, const Ip& source, const Ip& target) {
  if (target.is_v4()) {
    return arp_frame({port.mac, Mac::broadcast(), port.vlan},
                     {.operation = Arp::request,
                      .sender_mac = port.mac,
                      .sender_ip = load<std::array<uint8_t, 4>>(source.v4()),
                      .target_ip = load<std::array<uint8_t, 4>>(target.v4())});
  }
  const Ip group = solicited_node_group(target);
  const Nd question{.type = Nd::solicitation, .target = target, .option = 1, .mac = port.mac};
  return icmp_frame({port.mac, group.multicast_mac(), port.vlan, source, group, 0, Nd::hop_limit},
                    bytes_of(question));
}

}  // namespace uroce::nic
