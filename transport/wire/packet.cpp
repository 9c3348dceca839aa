#include "transport/wire/packet.hpp"

namespace uroce::wire {
namespace {

constexpr Refusal not_roce{Reason::not_roce};

Refusal truncated(const char* what, size_t needed, size_t present) {
  return {.reason = Reason::frame_truncated, .expected = needed, .actual = present, .field = what};
}

Refusal bad_ip(const char* field, uint64_t expected, uint64_t actual) {
  return {
      .reason = Reason::ip_header_invalid, .expected = expected, .actual = actual, .field = field};
}

Objection parse_ethernet(Bytes frame, Envelope& out) {
  if (frame.size() < ethernet_bytes)
    return truncated("Ethernet header", ethernet_bytes, frame.size());
  out.frame = frame;
  size_t length = ethernet_bytes;
  out.ether_type = load_be16(&frame[length - 2]);
  if (out.ether_type == ether_type::vlan) {
    length += vlan_bytes;
    if (frame.size() < length) return truncated("VLAN header", length, frame.size());
    out.vlan = load_be16(&frame[ethernet_bytes]);
    out.ether_type = load_be16(&frame[length - 2]);
  }
  out.ip = frame.subspan(length);
  return std::nullopt;
}

// Ethernet pads short frames, so the IP header decides where the packet ends.
Objection cut_to_length(Envelope& out, size_t length) {
  if (length > out.ip.size()) return truncated("IP packet", length, out.ip.size());
  out.ip = out.ip.first(length);
  return std::nullopt;
}

Objection parse_ipv4(Envelope& out) {
  constexpr uint8_t plain_header = 0x45;
  if (out.ip.size() < ipv4_bytes) return truncated("IPv4 header", ipv4_bytes, out.ip.size());
  const uint8_t* ip = out.ip.data();
  out.source = Ip::from_v4(ip + 12);
  out.destination = Ip::from_v4(ip + 16);
  if (ip[0] != plain_header) {
    if (ip[9] != ip_protocol::udp) return not_roce;
    return bad_ip("version and length byte", plain_header, ip[0]);
  }
  uint64_t sum = 0;
#pragma GCC unroll 5
  for (size_t at = 0; at < ipv4_bytes; at += 4) sum += load<uint32_t>(ip + at);
  if (checksum_finish(sum) != 0) {
    const uint16_t right = checksum_finish(sum - (uint64_t{load<uint16_t>(ip + 10)} << 16));
    return bad_ip("checksum", __builtin_bswap16(right), load_be16(ip + 10));
  }
  const size_t length = load_be16(ip + 2);
  if (length < ipv4_bytes) return bad_ip("total length", out.ip.size(), length);
  if ((load_be16(ip + 6) & ipv4_fragment_bits) != 0) return Refusal{Reason::ip_fragment};
  out.protocol = ip[9];
  return cut_to_length(out, length);
}

Objection parse_ipv6(Envelope& out) {
  if (out.ip.size() < ipv6_bytes) return truncated("IPv6 header", ipv6_bytes, out.ip.size());
  const uint8_t* ip = out.ip.data();
  out.source = Ip::from_v6(ip + 8);
  out.destination = Ip::from_v6(ip + 24);
  if (ip[0] >> 4 != 6) return bad_ip("version", 6, ip[0] >> 4);
  if (ip[6] == ip_protocol::ipv6_fragment) return Refusal{Reason::ip_fragment};
  out.protocol = ip[6];
  return cut_to_length(out, ipv6_bytes + load_be16(ip + 4));
}

constexpr size_t psn_at = 8;  // In the BTH, with AckReq.

void parse_psn(const uint8_t* bth, Headers& out) {
  out.ack_request = (bth[psn_at] & 0x80) != 0;
  out.psn = Psn(load_be32(bth + psn_at));
}

void parse_extension_headers(const uint8_t* at, const OpcodeInfo& info, Headers& out) {
  if (info.carries(has::deth | has::xrceth | has::feth)) {
    if (info.carries(has::deth)) {
      out.qkey = load_be32(at);
      out.source_qpn = Qpn{load_be32(at + 4) & mask24};
      at += deth_bytes;
    }
    if (info.carries(has::xrceth)) {
      out.srq = load_be32(at) & mask24;
      at += xrceth_bytes;
    }
    if (info.carries(has::feth)) {
      out.immediate = load_be32(at);
      at += feth_bytes;
    }
  }
  if (info.carries(has::reth)) {
    out.address = load_be64(at);
    out.rkey = Rkey{load_be32(at + 8)};
    out.length = load_be32(at + 12);
    at += reth_bytes;
  } else if (info.carries(has::atomic_eth)) {
    out.address = load_be64(at);
    out.rkey = Rkey{load_be32(at + 8)};
    out.operand = load_be64(at + 12);
    out.compare = load_be64(at + 20);
  } else if (info.carries(has::aeth)) {
    out.syndrome = at[0];
    out.msn = load_be32(at) & mask24;
    if (info.carries(has::atomic_ack_eth)) out.operand = load_be64(at + aeth_bytes);
  }
  if (info.carries(has::immediate | has::ieth)) out.immediate = load_be32(at);
}

Objection parse_transport(Bytes bytes, Packet& out) {
  constexpr size_t least = bth_bytes + icrc_bytes;
  if (bytes.size() < least) return truncated("BTH with its ICRC", least, bytes.size());
  const uint8_t* bth = bytes.data();
  out.has_bth = true;
  out.opcode = bth[0];
  out.solicited = (bth[1] & 0x80) != 0;
  out.pad = (bth[1] >> 4) & 3;
  out.pkey = load_be16(bth + 2);
  out.dest_qpn = Qpn{load_be32(bth + 4) & mask24};
  parse_psn(bth, out);

  if (const unsigned version = bth[1] & 15)
    return Refusal{.reason = Reason::header_version, .actual = version};

  const OpcodeInfo& info = out.info();
  const size_t overhead = info.header_bytes + out.pad + icrc_bytes;
  if (bytes.size() < overhead) {
    return truncated("opcode, with its headers, padding and ICRC,", overhead, bytes.size());
  }
  parse_extension_headers(bth + bth_bytes, info, out);
  out.payload = bytes.subspan(info.header_bytes, bytes.size() - overhead);
  return std::nullopt;
}

template <size_t Size>
bool are_same(const uint8_t* a, const uint8_t* b) {
  return std::memcmp(a, b, Size) == 0;
}

// From the EtherType to the PSN. If the identification and the checksum add up to the same, one
// checksum is as right as the other.
bool have_same_ipv4_headers(const uint8_t* a, const uint8_t* b) {
  const auto changing = [](const uint8_t* ip) {
    return uint32_t{load<uint16_t>(ip + 4)} + load<uint16_t>(ip + 10);
  };
  if (!are_same<8>(a - 4, b - 4) || !are_same<8 + udp_bytes + psn_at>(a + 12, b + 12)) return false;
  if (are_same<8>(a + 4, b + 4)) return true;
  return are_same<4>(a + 6, b + 6) && changing(a) % 0xffff == changing(b) % 0xffff;
}

}  // namespace

const Packet blank_packet;

Objection parse(Bytes frame, Packet& packet) {
  if (auto refusal = parse_ethernet(frame, packet)) return refusal;
  if (packet.ether_type == ether_type::ipv4) {
    if (auto refusal = parse_ipv4(packet)) return refusal;
  } else if (packet.ether_type == ether_type::ipv6) {
    if (auto refusal = parse_ipv6(packet)) return refusal;
  } else {
    return packet.ether_type == ether_type::roce_v1 ? Refusal{Reason::roce_v1} : not_roce;
  }
  if (packet.protocol != ip_protocol::udp) return not_roce;

  const Bytes udp = packet.ip_payload();
  if (udp.size() < udp_bytes) return truncated("UDP header", udp_bytes, udp.size());
  const uint16_t port = load_be16(&udp[2]);
  if (port != roce_port)
    return Refusal{.reason = Reason::wrong_udp_port, .expected = roce_port, .actual = port};
  const uint16_t length = load_be16(&udp[4]);
  if (length != udp.size())
    return Refusal{.reason = Reason::udp_length_mismatch, .expected = udp.size(), .actual = length};
  return parse_transport(udp.subspan(udp_bytes), packet);
}

bool is_follower(Bytes frame, const Packet& packet) {
  if (frame.size() != packet.frame.size()) return false;
  const uint8_t* const known = packet.ip.data();
  const uint8_t* const ip = frame.data() + (known - packet.frame.data());
  return are_same<ethernet_bytes + 2>(frame.data(), packet.frame.data()) &&
         (packet.is_ipv4() ? have_same_ipv4_headers(ip, known)
                           : are_same<2 + ipv6_bytes + udp_bytes + psn_at>(ip - 2, known - 2));
}

void parse_follower(Bytes frame, Packet& packet) {
  const uint8_t* const ip = frame.data() + (packet.ip.data() - packet.frame.data());
  const uint8_t* const bth = ip + (packet.is_ipv4() ? ipv4_bytes : ipv6_bytes) + udp_bytes;
  const OpcodeInfo& info = packet.info();
  packet.frame = frame;
  packet.ip = {ip, packet.ip.size()};
  packet.payload = {bth + info.header_bytes, packet.payload.size()};
  parse_psn(bth, packet);
  parse_extension_headers(bth + bth_bytes, info, packet);
}

}  // namespace uroce::wire
