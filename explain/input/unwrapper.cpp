#include "explain/input/unwrapper.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "explain/input/formats.hpp"
#include "explain/input/infiniband.hpp"
#include "transport/wire/inet.hpp"

namespace uroce::explain {
namespace {

namespace tunnel {
constexpr uint8_t ipv4_in_ip = 4;
constexpr uint8_t ipv6_in_ip = 41;
constexpr uint8_t gre = 47;
constexpr uint16_t vxlan_port = 4789;
constexpr uint16_t vxlan_gpe_port = 4790;
constexpr uint16_t linux_vxlan_port = 8472;
constexpr uint16_t geneve_port = 6081;
constexpr uint16_t erspan_1_or_2 = 0x88be;
constexpr uint16_t erspan_3 = 0x22eb;
}  // namespace tunnel

bool is_vlan_tag(uint16_t type) {
  return type == wire::ether_type::vlan || type == 0x88a8 || type == 0x9100;
}

// An IP header with its options or extension headers, of a packet that is no later fragment.
struct IpHeader {
  size_t bytes = 0;
  size_t packet_bytes = 0;
  uint8_t protocol = 0;
  bool is_fragment = false;
  Bytes addresses{};
};

std::optional<IpHeader> ip_header_of(const Record& record) {
  const Bytes ip = record.bytes;
  if (record.ether_type == wire::ether_type::ipv4 && ip.size() >= wire::ipv4_bytes) {
    const size_t bytes = size_t{4} * (ip[0] & 15);
    if (bytes < wire::ipv4_bytes || bytes > ip.size() || (load_be16(&ip[6]) & 0x1fff) != 0)
      return std::nullopt;
    return IpHeader{bytes, load_be16(&ip[2]), ip[9], (ip[6] & 0x20) != 0, ip.subspan(12, 8)};
  }
  if (record.ether_type != wire::ether_type::ipv6 || ip.size() < wire::ipv6_bytes)
    return std::nullopt;
  IpHeader header{wire::ipv6_bytes, wire::ipv6_bytes + load_be16(&ip[4]), ip[6], false,
                  ip.subspan(8, 32)};
  constexpr std::array<uint8_t, 4> extensions{0, 43, wire::ip_protocol::ipv6_fragment, 60};
  while (std::ranges::count(extensions, header.protocol) != 0) {
    const Bytes next = ip.subspan(header.bytes);
    if (next.size() < 8) return std::nullopt;
    const bool is_fragment = header.protocol == wire::ip_protocol::ipv6_fragment;
    const size_t bytes = is_fragment ? 8 : 8 * (next[1] + size_t{1});
    if (bytes > next.size() || (is_fragment && load_be16(&next[2]) >> 3 != 0)) return std::nullopt;
    header.bytes += bytes;
    header.protocol = next[0];
    header.is_fragment |= is_fragment;
  }
  return header;
}

}  // namespace

bool can_unwrap(LinkType link) {
  using enum LinkType;
  constexpr std::array known{null, ethernet, raw_ip, loop,       cooked,
                             erf,  ipv4,     ipv6,   infiniband, cooked2};
  return std::ranges::count(known, link) != 0;
}

uint16_t erf_content(uint8_t type) {
  switch (type) {
    case 2:
    case 11:
    case 16:
    case 20: return content::ethernet;
    case 21: return content::infiniband;
    case 22: return wire::ether_type::ipv4;
    case 23: return wire::ether_type::ipv6;
    default: return content::unknown;
  }
}

Record Unwrapper::unwrap(const CapturedFrame& frame) {
  record_ = {.number = {frame.number},
             .time = frame.time,
             .bytes = frame.bytes,
             .missing = frame.missing,
             .place = frame.interface,
             .link = frame.link};
  is_marked_cut_ = false;
  headers_.clear();
  take_link(frame.link);
  unsigned tunnels = 0;
  for (take_ethernet(); take_tunnel(); take_ethernet()) {
    if (++tunnels <= most_tunnels) continue;
    throw LimitReached(
        fmt::format("it is inside more than {} tunnels, which is the limit", most_tunnels));
  }
  if (const size_t stated = stated_size())
    look_for_cut(mirrors_[{frame.interface, tunnels != 0}], stated);
  return record_;
}

const uint8_t* Unwrapper::take(const char* name, size_t size) {
  if (record_.bytes.size() < size) {
    record_.ether_type = content::cut_short;
    return nullptr;
  }
  const Bytes header = record_.bytes.first(size);
  record_.bytes = record_.bytes.subspan(size);
  if (keeps_headers_) headers_.add(name, header);
  return header.data();
}

void Unwrapper::note_place(Bytes bytes) { record_.place = record_.place * 31 + hash_of(bytes); }

// What follows is padding or a checksum.
void Unwrapper::end_after(size_t size) {
  record_.bytes = record_.bytes.first(std::min(size, record_.bytes.size()));
  record_.missing = size - record_.bytes.size();
}

uint16_t Unwrapper::ip_by_version() const {
  const bool is_ipv6 = !record_.bytes.empty() && record_.bytes[0] >> 4 == 6;
  return is_ipv6 ? wire::ether_type::ipv6 : wire::ether_type::ipv4;
}

void Unwrapper::take_link(LinkType link) {
  const auto take_cooked = [&](const char* name, size_t size, size_t type_at, size_t sender_at) {
    const uint8_t* const header = take(name, size);
    if (header == nullptr) return;
    note_place({header, size});
    record_.ether_type = load_be16(header + type_at);
    record_.sender = load<Mac>(header + sender_at);
    if (record_.ether_type < 0x600) record_.ether_type = content::unknown;
  };
  switch (link) {
    case LinkType::ethernet: record_.ether_type = content::ethernet; break;
    case LinkType::infiniband: record_.ether_type = content::infiniband; break;
    case LinkType::cooked: take_cooked("Linux cooked", 16, 14, 6); break;
    case LinkType::cooked2: take_cooked("Linux cooked v2", 20, 0, 12); break;
    case LinkType::erf: take_erf(); break;
    case LinkType::null:
    case LinkType::loop:
      if (take("Loopback", 4) != nullptr) record_.ether_type = ip_by_version();
      break;
    case LinkType::raw_ip:
    case LinkType::ipv4:
    case LinkType::ipv6: record_.ether_type = ip_by_version(); break;
    default: break;
  }
}

void Unwrapper::take_erf() {
  constexpr uint8_t has_more = 0x80;
  const uint8_t* const header = take("ERF", erf_header_bytes);
  if (header == nullptr) return;
  for (const uint8_t* type = header + 8; (*type & has_more) != 0;) {
    type = take("ERF extension", 8);
    if (type == nullptr) return;
  }
  record_.place = record_.place * 4 + (header[9] & 3);  // The card's port.
  record_.ether_type = erf_content(header[8] & 0x7f);
  if (record_.ether_type == content::ethernet && take("ERF padding", 2) == nullptr) return;
  end_after(load_be16(header + 14));
}

void Unwrapper::take_ethernet() {
  const auto take_typed = [&](const char* name, size_t size) {
    const uint8_t* const header = take(name, size);
    if (header == nullptr) return header;
    note_place({header, size});
    const uint16_t type = load_be16(header + size - 2);
    record_.ether_type = type < 0x600 ? content::unknown : type;
    return header;
  };
  if (record_.ether_type == content::ethernet) {
    if (const uint8_t* header = take_typed("Ethernet", wire::ethernet_bytes))
      record_.sender = load<Mac>(header + sizeof(Mac));
  }
  while (is_vlan_tag(record_.ether_type)) take_typed("VLAN", wire::vlan_bytes);
}

// Returns false, and takes nothing, if the packet is no tunnel's.
bool Unwrapper::take_tunnel() {
  const std::optional<IpHeader> ip = ip_header_of(record_);
  if (!ip) return false;
  const uint8_t protocol = ip->protocol;
  const bool is_udp = protocol == wire::ip_protocol::udp;
  if (is_udp ? !is_udp_tunnel(record_.bytes.subspan(ip->bytes))
             : protocol != tunnel::gre && protocol != tunnel::ipv4_in_ip &&
                   protocol != tunnel::ipv6_in_ip) {
    return false;
  }
  // A mirrored frame of full size does not fit the tunnel's MTU. Its first fragment has its
  // headers.
  is_marked_cut_ |= ip->is_fragment;
  if (ip->packet_bytes > ip->bytes) end_after(ip->packet_bytes);
  note_place(ip->addresses);
  take(record_.ether_type == wire::ether_type::ipv4 ? "IPv4" : "IPv6", ip->bytes);
  if (is_udp) {
    take_udp_tunnel();
  } else if (protocol == tunnel::gre) {
    take_gre();
  } else {
    record_.ether_type =
        protocol == tunnel::ipv4_in_ip ? wire::ether_type::ipv4 : wire::ether_type::ipv6;
  }
  return true;
}

// One flipped bit makes VXLAN's ports of RoCEv2's. A BTH has its P_Key where VXLAN has zeros.
bool Unwrapper::is_udp_tunnel(Bytes udp) const {
  constexpr uint8_t has_vni = 0x08;
  constexpr uint8_t has_group = 0x80;
  if (udp.size() < 4 || load_be16(&udp[2]) == port_) return false;
  const uint16_t port = load_be16(&udp[2]);
  if (port != tunnel::vxlan_port && port != tunnel::linux_vxlan_port &&
      port != tunnel::vxlan_gpe_port && port != tunnel::geneve_port) {
    return false;
  }
  if (udp.size() < wire::udp_bytes + 4) return true;
  const uint8_t flags = udp[wire::udp_bytes];
  if (port == tunnel::geneve_port) return flags >> 6 == 0;
  return (flags & has_vni) != 0 && (udp[wire::udp_bytes + 2] == 0 || (flags & has_group) != 0);
}

void Unwrapper::take_udp_tunnel() {
  const uint8_t* const udp = take("UDP", wire::udp_bytes);
  if (udp == nullptr) return;
  const uint16_t port = load_be16(udp + 2);
  const bool is_geneve = port == tunnel::geneve_port;
  const uint8_t* const header = take(is_geneve ? "Geneve" : "VXLAN", 8);
  if (header == nullptr) return;
  record_.network = load_be32(header + 4) >> 8;
  record_.ether_type = content::ethernet;
  if (is_geneve) {
    record_.ether_type = load_be16(header + 2) < 0x600 ? content::unknown : load_be16(header + 2);
    take("Geneve options", size_t{4} * (header[0] & 0x3f));
  } else if (port == tunnel::vxlan_gpe_port && (header[0] & 0x04) != 0) {
    constexpr std::array by_protocol{content::unknown, wire::ether_type::ipv4,
                                     wire::ether_type::ipv6, content::ethernet};
    record_.ether_type = by_protocol[header[3] < by_protocol.size() ? header[3] : 0];
  }
}

void Unwrapper::take_gre() {
  constexpr uint16_t has_checksum = 0x8000;
  constexpr uint16_t has_key = 0x2000;
  constexpr uint16_t has_sequence = 0x1000;
  constexpr uint16_t routing_and_version = 0x4007;
  const uint8_t* const header = take("GRE", 4);
  if (header == nullptr) return;
  const uint16_t flags = load_be16(header);
  const uint16_t type = load_be16(header + 2);
  record_.ether_type = (flags & routing_and_version) != 0 || type < 0x600 ? content::unknown : type;
  if ((flags & has_checksum) != 0) take("GRE checksum", 4);
  const uint8_t* const key = (flags & has_key) != 0 ? take("GRE key", 4) : nullptr;
  if ((flags & has_sequence) != 0) take("GRE sequence", 4);

  if (record_.ether_type == content::ethernet && key != nullptr)
    record_.network = load_be32(key) >> 8;  // NVGRE. The last byte differs from flow to flow.
  if (record_.ether_type == tunnel::erspan_3) return take_erspan("ERSPAN III", 12);
  if (record_.ether_type != tunnel::erspan_1_or_2) return;
  // Type I has no header, and is known by its lack of a sequence number.
  record_.ether_type = content::ethernet;
  if ((flags & has_sequence) != 0) take_erspan("ERSPAN II", 8);
}

void Unwrapper::take_erspan(const char* name, size_t size) {
  constexpr uint8_t truncated = 0x04;
  constexpr uint8_t frame_is_ip = 2;
  const uint8_t* const header = take(name, size);
  if (header == nullptr) return;
  is_marked_cut_ |= (header[2] & truncated) != 0;
  record_.place += load_be16(header + 2) & 0x3ff;  // The session.
  record_.ether_type = content::ethernet;
  if (size == 8) return;
  record_.place = record_.place * 2 + (header[11] >> 3 & 1);  // Ingress or egress.
  if ((header[11] & 1) != 0 && take("ERSPAN platform", 8) == nullptr) return;
  if ((header[10] >> 2 & 0x1f) == frame_is_ip) record_.ether_type = ip_by_version();
}

// Of an RDMA packet, by its headers, or 0 if it is none or they disagree.
size_t Unwrapper::stated_size() const {
  if (is_native(record_)) return native_size(record_);
  const std::optional<IpHeader> ip = ip_header_of(record_);
  if (!ip || ip->protocol != wire::ip_protocol::udp || ip->is_fragment ||
      record_.bytes.size() < ip->bytes + 6) {
    return 0;
  }
  const uint8_t* const udp = &record_.bytes[ip->bytes];
  const bool is_roce = load_be16(udp + 2) == wire::roce_port || load_be16(udp + 2) == port_;
  return is_roce && ip->bytes + load_be16(udp + 4) == ip->packet_bytes ? ip->packet_bytes : 0;
}

// A switch that cuts what it mirrors leaves no mark in the file. It cuts all frames at one size,
// which is usually round. A frame that lacks just a few bytes, or is shorter than others that came
// whole, was sent so.
void Unwrapper::look_for_cut(Mirror& mirror, size_t stated) {
  constexpr size_t least = 46;
  constexpr size_t few = 8;
  const size_t size = record_.bytes.size() + record_.missing;
  const bool may_be_cut =
      size >= least && size + few >= mirror.longest &&
      (size + few < stated || size == mirror.cut_at || (size + wire::ethernet_bytes) % 32 == 0);
  mirror.longest = std::max(mirror.longest, size);
  if (size >= stated || !(is_marked_cut_ || may_be_cut)) return;
  mirror.cut_at = size;
  record_.missing += stated - size;
  record_.was_cut_by_switch = true;
}

}  // namespace uroce::explain
