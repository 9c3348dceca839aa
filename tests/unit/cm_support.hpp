// What the CM's tests share: addresses, and MADs dressed as packets for QP 1.
#pragma once

#include "transport/cm/manager.hpp"

namespace uroce::test {

inline Ip ip(const char* text) { return Ip::parse(text).value_or(Ip{}); }

inline wire::Path path_between(const Ip& source, const Ip& destination) {
  return {.source = source, .destination = destination};
}

// The packet refers to `mad`.
inline wire::Packet packet_of(const cm::Mad& mad, Qpn source_qpn = gsi_qpn) {
  wire::Packet packet;
  packet.opcode = wire::op::ud | wire::op::send_only;
  packet.dest_qpn = gsi_qpn;
  packet.source_qpn = source_qpn;
  packet.qkey = cm::gsi_qkey;
  packet.payload = mad;
  return packet;
}

inline cm::Message message_of(const cm::Mad& mad) {
  cm::Message message;
  cm::decode(mad, message);
  return message;
}

}  // namespace uroce::test
