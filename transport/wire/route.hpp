// The way to a peer, and the writing of frames that take it.
#pragma once

#include <array>

#include "transport/wire/packet.hpp"

namespace uroce::wire {

// Where a frame goes: out of the port, back into this device, or both for a multicast.
enum class Reach : uint8_t { wire, local, both };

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

  // The way back to whoever sent `request`.
  static Path back_to(const Envelope& request, Mac own_mac);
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
  bool leads_back_to(const Envelope& request) const {
    return request.source == path_.destination && request.destination == path_.source &&
           request.source_mac() == path_.destination_mac && request.vlan == path_.vlan;
  }

  // Writes all but the payload and the ICRC. `buffer` has limits::frame_bytes.
  Draft write(uint8_t* buffer, const Headers& headers, size_t payload_bytes) const;

 private:
  Path path_{};
  std::array<uint8_t, 80> prefix_{};
  uint8_t ip_offset_ = 0;
  uint8_t bth_offset_ = 0;
  uint64_t ipv4_sum_ = 0;  // Of the header, with its length and checksum as 0.
};

}  // namespace uroce::wire
