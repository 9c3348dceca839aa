// The requests that the tester sends and the answers that it gets, as data, as frames and in words.
#pragma once

#include <vector>

#include "common/rules.hpp"
#include "transport/wire/route.hpp"

namespace uroce::conform {

using Data = std::vector<uint8_t>;

// A request's frame, while a twist works on it.
struct Twisted {
  uint8_t* ip() { return &bytes[ip_at]; }
  uint8_t* udp() { return bth() - wire::udp_bytes; }
  uint8_t* bth() { return &bytes[bth_at]; }
  uint8_t* icrc() { return &bytes[bytes.size() - wire::icrc_bytes]; }
  // Takes bytes from before the ICRC, and mends the lengths.
  void shorten(size_t count);

  Data bytes;
  size_t ip_at;
  size_t bth_at;
  bool is_ipv4;
};

// What makes a frame differ from the one that its headers and payload would give.
struct Twist {
  const char* text = nullptr;
  void (*before_sealing)(Twisted&) = nullptr;
  void (*after_sealing)(Twisted&) = nullptr;
};

struct Request : wire::Headers {
  const wire::OpcodeInfo& info() const { return wire::info(opcode); }
  bool needs_receive() const {
    return info().operation == wire::Operation::send || info().carries(wire::has::immediate);
  }

  Data payload{};
  Twist twist{};
};

using Message = std::vector<Request>;

struct Answer : wire::Headers {
  const wire::OpcodeInfo& info() const { return wire::info(opcode); }
  // Any credit count will do.
  bool is_positive() const { return info().is_response() && syndrome < wire::syndrome::rnr; }
  bool is_ack() const { return opcode == wire::op::acknowledge && is_positive(); }
  bool is_nak(uint8_t code) const { return opcode == wire::op::acknowledge && syndrome == code; }
  bool is_rnr() const {
    return is_nak(wire::syndrome::rnr | (syndrome & wire::syndrome::value_mask));
  }

  Data payload{};
  uint8_t pad = 0;
  std::optional<Rule> fault{};  // With one, a requester would have dropped the frame.
};

Data frame_of(const wire::Route& route, const Request& request);

// Such as "WRITE_ONLY psn 7, AckReq, addr 0x1000 rkey 0x12 length 4, payload 4".
std::string text_of(const Request& request);
// Such as "NAK 0x60 (PSN sequence error) psn 7, msn 3".
std::string text_of(const Answer& answer);
std::string nak_text(uint8_t syndrome);
// The first 16 bytes at most.
std::string hex_text(Bytes bytes);

}  // namespace uroce::conform
