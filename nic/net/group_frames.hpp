// IGMP and MLD, as frames: the queries that a host hears, and the reports that it sends.
#pragma once

#include "nic/net/discovery.hpp"

namespace uroce::nic {

// MLDv1 is IGMPv2 for IPv6, and MLDv2 is IGMPv3.
enum class GroupProtocol { igmp1, igmp2_or_mld1, igmp3_or_mld2 };

struct GroupQuery {
  bool v4;
  GroupProtocol protocol;
  Ip group;  // Unspecified if it asks about all.
  Duration longest_wait;
};

std::optional<GroupQuery> parse_query(const wire::Envelope& frame);

enum class GroupNews { joined, still_member, left };

// The frames that tell a link's switches and routers of `groups`, which are of one IP version.
std::vector<FrameBytes> group_reports(const PortState& port, GroupProtocol protocol, GroupNews news,
                                      std::span<const Ip> groups);

}  // namespace uroce::nic
