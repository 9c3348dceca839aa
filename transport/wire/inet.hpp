// Sizes and numbers of Ethernet, IP and UDP, and the Internet checksum.
#pragma once

#include "common/bytes.hpp"

namespace uroce::wire {

constexpr size_t ethernet_bytes = 14;
constexpr size_t vlan_bytes = 4;
constexpr size_t ipv4_bytes = 20;
constexpr size_t ipv6_bytes = 40;
constexpr size_t udp_bytes = 8;
constexpr size_t icrc_bytes = 4;
constexpr size_t grh_bytes = 40;
constexpr size_t ipv4_id_at = 4;
constexpr uint16_t ipv4_fragment_bits = 0x3fff;

constexpr uint16_t roce_port = 4791;
constexpr uint16_t default_pkey = 0xffff;
constexpr uint16_t full_member = 0x8000;  // A P_Key's other bits are its partition, which is not 0.

namespace ether_type {
constexpr uint16_t ipv4 = 0x0800;
constexpr uint16_t arp = 0x0806;
constexpr uint16_t vlan = 0x8100;
constexpr uint16_t ipv6 = 0x86dd;
constexpr uint16_t roce_v1 = 0x8915;
}  // namespace ether_type

namespace ip_protocol {
constexpr uint8_t hop_by_hop = 0;
constexpr uint8_t icmp = 1;
constexpr uint8_t igmp = 2;
constexpr uint8_t udp = 17;
constexpr uint8_t ipv6_fragment = 44;
constexpr uint8_t icmpv6 = 58;
}  // namespace ip_protocol

// A VLAN tag's priority and id, or this for an untagged frame.
constexpr uint32_t untagged = 0x10000;

// Of a header with no options.
constexpr size_t ip_header_bytes(bool is_ipv4) { return is_ipv4 ? ipv4_bytes : ipv6_bytes; }
inline size_t ip_header_bytes(Bytes ip) { return ip_header_bytes(ip[0] >> 4 == 4); }

// Sums stay in the wire's byte order: store the result with store(), not store_be16().
inline uint64_t checksum_add(Bytes bytes, uint64_t sum = 0) {
  size_t i = 0;
  for (; i + 4 <= bytes.size(); i += 4) sum += load<uint32_t>(&bytes[i]);
  for (; i < bytes.size(); ++i) sum += uint64_t{bytes[i]} << (i % 2 * 8);
  return sum;
}

inline uint16_t checksum_finish(uint64_t sum) {
  sum = (sum & 0xffffffff) + (sum >> 32);
  for (int fold = 0; fold < 3; ++fold) sum = (sum & 0xffff) + (sum >> 16);
  return static_cast<uint16_t>(~sum);
}

inline void renew_ipv4_checksum(uint8_t* ip) {
  store_be16(ip + 10, 0);
  store(ip + 10, checksum_finish(checksum_add({ip, ipv4_bytes})));
}

inline void set_ipv4_id(uint8_t* ip, uint16_t id) {
  store_be16(ip + ipv4_id_at, id);
  renew_ipv4_checksum(ip);
}

// Writes the IP and UDP lengths of a packet of `length` bytes, and the IPv4 checksum.
inline void set_lengths(uint8_t* ip, bool is_ipv4, size_t length) {
  const size_t udp = ip_header_bytes(is_ipv4);
  store_be16(ip + udp + 4, static_cast<uint16_t>(length - udp));
  if (!is_ipv4) return store_be16(ip + 4, static_cast<uint16_t>(length - udp));
  store_be16(ip + 2, static_cast<uint16_t>(length));
  renew_ipv4_checksum(ip);
}

}  // namespace uroce::wire
