// The way to a peer, and the writing of frames that take it.
#pragma once

#include <array>

#include "transport/wire/packet.hpp"

namespace uroce::wire {

// Where a frame goes: out of the port, back into this device, or both for a multicast.
enum class Reach : uint8_t { wire, local, both };

// The last two bits of the traffic class (RFC 3168).
namespace ecn {
constexpr uint8_t mask = 3;
constexpr uint8_t ect1 = 1;
constexpr uint8_t ect0 = 2;
}  // namespace ecn

// What switches choose a frame's queue by.
struct Marking {
  uint8_t traffic_class = 0;
  uint8_t priority = 0;  // Of the VLAN tag.

  bool operator==(const Marking&) const = default;
};

struct Path {
  Mac source_mac{};
  Mac destination_mac{};
  uint32_t vlan = untagged;
  Ip source{};
  Ip destination{};
  uint8_t traffic_class = 0;
  uint8_t hop_limit = 64;
  uint32_t flow_label = 0;
  uint16_t source_port = 0xc000;
  Reach reach = Reach::wire;
  uint16_t pkey = default_pkey;  // An Engine puts its port's here.
  // Added to each opcode, for XRC's responses: they differ from RC's in nothing else. A request's
  // opcode has it already, as it decides the headers.
  uint8_t service = 0;

  // The way back to whoever sent `request`.
  static Path back_to(const Envelope& request, Mac own_mac);
  // A reply has its request's DSCP. With `echoes_ecn`, it is ECN-capable if the request was.
  static uint8_t traffic_class_back_to(const Envelope& request, bool echoes_ecn = false) {
    const uint8_t theirs = request.traffic_class();
    const uint8_t if_capable = (theirs | theirs << 1) & ecn::ect0;
    return (theirs & ~ecn::mask) | (echoes_ecn ? if_capable : 0);
  }

  Marking marking() const { return {traffic_class, static_cast<uint8_t>(vlan >> 13 & 7)}; }
  Path with(Marking other) const;
  // The same path with ECT(0), unless it has ECT(1).
  Path ecn_capable() const;
};

// The UDP source port that spreads flows: from the flow label, or else from the QP number.
uint16_t source_port_for(uint32_t flow_label, Qpn qpn);

// Writes the Ethernet and IP headers for `protocol`, and returns where the IP payload goes.
uint8_t* write_envelope(uint8_t* frame, const Path& path, uint8_t protocol, size_t payload_bytes);
// Writes the Ethernet header alone, and returns where its payload goes.
uint8_t* write_ethernet(uint8_t* frame, const Path& path, uint16_t type);

// A frame whose headers are written. Once its payload is in, seal(ip()) finishes it.
struct Draft {
  uint8_t* data = nullptr;
  uint16_t length = 0;
  uint8_t ip_offset = 0;
  uint8_t bth_offset = 0;
  uint8_t payload_offset = 0;

  MutableBytes frame() const { return {data, length}; }
  MutableBytes ip() const { return frame().subspan(ip_offset); }
  uint8_t* payload() const { return data + payload_offset; }
  size_t payload_bytes() const {
    return length - payload_offset - (data[bth_offset + 1] >> 4 & 3) - icrc_bytes;
  }
  uint8_t opcode() const { return data[bth_offset]; }
  Psn psn() const { return Psn(load_be32(data + bth_offset + 8)); }
  void request_ack() const { data[bth_offset + 8] |= 0x80; }
};

// A path with its Ethernet, IP and UDP headers made once.
class Route {
 public:
  Route() = default;
  explicit Route(const Path& path);

  const Path& path() const { return path_; }
  bool leads_back_to(const Envelope& request, bool echoes_ecn) const {
    return request.source == path_.destination && request.destination == path_.source &&
           request.source_mac() == path_.destination_mac && request.vlan == path_.vlan &&
           Path::traffic_class_back_to(request, echoes_ecn) == path_.traffic_class;
  }

  // Writes all but the payload and the ICRC. `buffer` has limits::frame_bytes.
  Draft write(uint8_t* buffer, const Headers& headers, size_t payload_bytes) const;

 private:
  Path path_{};
  std::array<uint8_t, 80> prefix_{};
  uint8_t ip_offset_ = 0;
  uint8_t bth_offset_ = 0;
  uint32_t bth_bits_ = default_pkey;  // What the path gives the BTH's first word.
  uint32_t ipv4_sum_ = 0;  // In 16 bits: of the header, with its length and checksum as 0.
};

// Inline, as most callers know their opcode, and the rest then folds away.
[[gnu::always_inline]] inline void write_extension_headers(uint8_t* at, const OpcodeInfo& info,
                                                           const Headers& headers) {
  if (info.carries(has::deth | has::xrceth | has::feth)) {
    if (info.carries(has::deth)) {
      store_be32(at, headers.qkey);
      store_be32(at + 4, raw(headers.source_qpn) & mask24);
      at += deth_bytes;
    }
    if (info.carries(has::xrceth)) {
      store_be32(at, headers.srq & mask24);
      at += xrceth_bytes;
    }
    if (info.carries(has::feth)) {
      store_be32(at, headers.immediate);
      at += feth_bytes;
    }
  }
  if (info.carries(has::reth)) {
    store_be64(at, headers.address);
    store_be32(at + 8, raw(headers.rkey));
    store_be32(at + 12, headers.length);
    at += reth_bytes;
  } else if (info.carries(has::atomic_eth)) {
    store_be64(at, headers.address);
    store_be32(at + 8, raw(headers.rkey));
    store_be64(at + 12, headers.operand);
    store_be64(at + 20, headers.compare);
  } else if (info.carries(has::aeth)) {
    store_be32(at, uint32_t{headers.syndrome} << 24 | (headers.msn & mask24));
    if (info.carries(has::atomic_ack_eth)) store_be64(at + aeth_bytes, headers.operand);
  }
  if (info.carries(has::immediate | has::ieth)) store_be32(at, headers.immediate);
}

[[gnu::always_inline]] inline Draft Route::write(uint8_t* buffer, const Headers& headers,
                                                 size_t payload_bytes) const {
  const OpcodeInfo& opcode = info(headers.opcode);
  const size_t pad = -payload_bytes & 3;
  const size_t payload_offset = bth_offset_ + opcode.header_bytes;
  const size_t length = payload_offset + payload_bytes + pad + icrc_bytes;
  const auto udp_length = static_cast<uint16_t>(length - bth_offset_ + udp_bytes);

  store(buffer, prefix_);
  uint8_t* ip = buffer + ip_offset_;
  if (ipv4_sum_ != 0) {
    const uint16_t total = __builtin_bswap16(static_cast<uint16_t>(length - ip_offset_));
    store(ip + 2, total);
    const uint32_t sum = ipv4_sum_ + total;
    store(ip + 10, static_cast<uint16_t>(~(sum + (sum >> 16))));
  } else {
    store_be16(ip + 4, udp_length);
  }
  uint8_t* bth = buffer + bth_offset_;
  store_be16(bth - 4, udp_length);

  // MigReq is 1, as on ConnectX: the spec's value for a QP with no alternate path.
  const uint32_t flags = (headers.solicited ? 0x80U : 0) | 0x40 | static_cast<uint32_t>(pad) << 4;
  store_be32(bth, uint32_t{headers.opcode} << 24 | flags << 16 | bth_bits_);
  store_be32(bth + 4, raw(headers.dest_qpn) & mask24);
  store_be32(bth + 8, (headers.ack_request ? 1U << 31 : 0) | headers.psn.value());
  write_extension_headers(bth + bth_bytes, opcode, headers);
  store_be32(buffer + payload_offset + payload_bytes, 0);  // Any padding.
  return {buffer, static_cast<uint16_t>(length), ip_offset_, bth_offset_,
          static_cast<uint8_t>(payload_offset)};
}

}  // namespace uroce::wire
