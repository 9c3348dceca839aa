#include "transport/wire/route.hpp"

namespace uroce::wire {

Path Path::back_to(const Envelope& request, Mac own_mac) {
  return {.source_mac = own_mac,
          .destination_mac = request.source_mac(),
          .vlan = request.vlan,
          .source = request.destination,
          .destination = request.source,
          .traffic_class = traffic_class_back_to(request)};
}

Path Path::with(Marking other) const {
  Path path = *this;
  path.traffic_class = other.traffic_class;
  if (vlan != untagged) path.vlan = (vlan & 0x1fff) | uint32_t{other.priority} << 13;
  return path;
}

// CE is a switch's to set. ibv_create_ah_from_wc copies it from a marked datagram, and every reply
// would then draw a CNP.
Path Path::ecn_capable() const {
  Path path = *this;
  if ((traffic_class & ecn::mask) != ecn::ect1)
    path.traffic_class = (traffic_class & ~ecn::mask) | ecn::ect0;
  return path;
}

uint16_t source_port_for(uint32_t flow_label, Qpn qpn) {
  const uint32_t seed = flow_label != 0 ? flow_label : raw(qpn);
  return static_cast<uint16_t>(0xc000 | ((seed ^ (seed >> 14)) & 0x3fff));
}

uint8_t* write_ethernet(uint8_t* frame, const Path& path, uint16_t type) {
  store(frame, path.destination_mac);
  store(frame + sizeof(Mac), path.source_mac);
  uint8_t* at = frame + 2 * sizeof(Mac);
  if (path.vlan != untagged) {
    store_be16(at, ether_type::vlan);
    store_be16(at + 2, static_cast<uint16_t>(path.vlan));
    at += vlan_bytes;
  }
  store_be16(at, type);
  return at + 2;
}

uint8_t* write_envelope(uint8_t* frame, const Path& path, uint8_t protocol, size_t payload_bytes) {
  if (path.destination.is_v4()) {
    constexpr uint32_t dont_fragment = 0x4000;
    uint8_t* ip = write_ethernet(frame, path, ether_type::ipv4);
    ip[0] = 0x45;
    ip[1] = path.traffic_class;
    store_be16(ip + 2, static_cast<uint16_t>(ipv4_bytes + payload_bytes));
    store_be32(ip + 4, dont_fragment);
    ip[8] = path.hop_limit;
    ip[9] = protocol;
    std::memcpy(ip + 12, path.source.v4(), 4);
    std::memcpy(ip + 16, path.destination.v4(), 4);
    renew_ipv4_checksum(ip);
    return ip + ipv4_bytes;
  }
  uint8_t* ip = write_ethernet(frame, path, ether_type::ipv6);
  store_be32(ip, 6U << 28 | uint32_t{path.traffic_class} << 20 | (path.flow_label & 0xfffff));
  store_be16(ip + 4, static_cast<uint16_t>(payload_bytes));
  ip[6] = protocol;
  ip[7] = path.hop_limit;
  store(ip + 8, path.source);
  store(ip + 24, path.destination);
  return ip + ipv6_bytes;
}

Route::Route(const Path& path) : path_(path), bth_bits_(uint32_t{path.service} << 24 | path.pkey) {
  uint8_t* udp = write_envelope(prefix_.data(), path, ip_protocol::udp, 0);
  store_be16(udp, path.source_port);
  store_be16(udp + 2, roce_port);
  ip_offset_ = path.vlan == untagged ? ethernet_bytes : ethernet_bytes + vlan_bytes;
  bth_offset_ = static_cast<uint8_t>(udp + udp_bytes - prefix_.data());
  if (path.destination.is_v4()) {
    uint8_t* ip = &prefix_[ip_offset_];
    store_be16(ip + 2, 0);
    store_be16(ip + 10, 0);
    ipv4_sum_ = checksum_finish(checksum_add({ip, ipv4_bytes})) ^ 0xffffU;
  }
}

}  // namespace uroce::wire
