// ARP, IPv6 neighbour discovery and ping, as frames.
#pragma once

#include <vector>

#include "nic/port_state.hpp"
#include "transport/wire/route.hpp"

namespace uroce::nic {

using FrameBytes = std::vector<uint8_t>;

constexpr size_t shortest_frame = 60;  // Ethernet pads to this, before its checksum.

struct Discovery {
  FrameBytes reply{};  // Empty if the frame needs none, or the kernel gives it.
  std::optional<std::pair<Ip, Mac>> learned{};
};

uint16_t icmp_checksum(const Ip& source, const Ip& destination, Bytes message);
// The group to which solicitations for an IPv6 address go.
Ip solicited_node_group(const Ip& address);

Discovery examine(const wire::Envelope& frame, const PortState& port);

// An ARP request or a neighbour solicitation for `target`.
FrameBytes solicitation(const PortState& port, const Ip& source, const Ip& target);

}  // namespace uroce::nic
