// A RoCEv2 frame, taken apart.
#pragma once

#include "common/refusal.hpp"
#include "transport/wire/inet.hpp"
#include "transport/wire/opcode.hpp"

namespace uroce::wire {

// What a Flush asks for.
struct Feth {
  static constexpr uint32_t visibility = 1, persistence = 2;  // The placement's bits.
  static constexpr uint32_t range = 0, whole_region = 1;      // The selectivities.

  static Feth of(uint32_t word) { return {word & 15, word >> 4 & 3}; }
  uint32_t word() const { return selectivity << 4 | placement; }
  Access rights() const { return placement * rights::flush_global & rights::flush; }

  uint32_t placement;
  uint32_t selectivity;
};

// The BTH and its extension headers. A field means something only if the opcode carries it.
struct Headers {
  uint8_t opcode = 0;
  bool solicited = false;
  bool ack_request = false;
  uint8_t syndrome = 0;  // AETH
  Qpn dest_qpn{};
  Psn psn{};
  uint32_t msn = 0;        // AETH
  uint64_t address = 0;    // RETH, AtomicETH
  Rkey rkey{};             // RETH, AtomicETH
  uint32_t length = 0;     // RETH
  uint64_t operand = 0;    // AtomicETH's swap or add data; AtomicAckETH's original value
  uint64_t compare = 0;    // AtomicETH
  uint32_t immediate = 0;  // ImmDt, the IETH's key, or the FETH
  uint32_t qkey = 0;       // DETH
  Qpn source_qpn{};        // DETH
  uint32_t srq = 0;        // XRCETH
};

// The Ethernet and IP headers of any frame.
struct Envelope {
  Bytes frame{};
  uint32_t vlan = untagged;
  uint16_t ether_type = 0;
  uint8_t protocol = 0;
  Ip source{};
  Ip destination{};
  Bytes ip{};  // From the IP header to the end of the IP packet; for ARP, to the frame's end.

  Mac destination_mac() const { return load<Mac>(frame.data()); }
  Mac source_mac() const { return load<Mac>(frame.data() + sizeof(Mac)); }
  bool is_ipv4() const { return ether_type == ether_type::ipv4; }
  Bytes ip_payload() const { return ip.subspan(is_ipv4() ? ipv4_bytes : ipv6_bytes); }
  uint8_t traffic_class() const {
    return is_ipv4() ? ip[1] : static_cast<uint8_t>(load_be16(ip.data()) >> 4);
  }
  bool met_congestion() const { return (traffic_class() & 3) == 3; }  // ECN is CE.
};

struct Packet : Envelope, Headers {
  bool has_bth = false;
  uint8_t pad = 0;
  uint16_t pkey = 0;
  Bytes payload{};  // Without padding or ICRC.

  const OpcodeInfo& info() const { return wire::info(opcode); }
  PacketId id() const { return {opcode, psn}; }
  bool has_mig_req() const { return (ip_payload()[udp_bytes + 1] & 0x40) != 0; }
  uint32_t icrc() const { return load<uint32_t>(&ip[ip.size() - icrc_bytes]); }
};

// For the data path to copy. GCC clears a new Packet with `rep stos`, which is slow to start.
extern const Packet blank_packet;

// Fills a new `packet` as far as the frame allows. Well-formed traffic of other protocols gives
// Reason::not_roce, with the envelope filled. The P_Key and the ICRC are not checked.
Objection parse(Bytes frame, Packet& packet);

// Has `frame` the size of `packet`, in which parse() found no fault, and its headers up to the PSN?
// IPv4's identification may differ.
bool is_follower(Bytes frame, const Packet& packet);
// Makes of such a packet what parse() would make of its follower.
void parse_follower(Bytes frame, Packet& packet);

}  // namespace uroce::wire
