#include "nic/congestion.hpp"

namespace uroce::nic {

void mark_congestion(uint8_t* frame, const wire::Envelope& packet) {
  uint8_t* ip = frame + (packet.ip.data() - frame);
  if (!packet.is_ipv4()) {
    ip[1] |= 0x30;
    return;
  }
  ip[1] |= 0x03;
  wire::renew_ipv4_checksum(ip);
}

bool mark_if_capable(MutableBytes frame) {
  wire::Packet packet;
  if (wire::parse(frame, packet) || (packet.traffic_class() & 3) == 0 || packet.met_congestion())
    return false;
  mark_congestion(frame.data(), packet);
  return true;
}

Incident overflow_incident(Bytes frame, const Label& label) {
  wire::Packet packet;
  wire::parse(frame, packet);
  Incident incident{.refusal = {.reason = Reason::switch_buffer_full, .actual = label.fault_id},
                    .owner = label.sender.owner,
                    .peer = packet.destination,
                    .address = packet.destination,
                    .outgoing = true};
  if (packet.has_bth) {
    incident.qpn = label.sender.qpn;
    incident.packet = packet.id();
  }
  return incident;
}

}  // namespace uroce::nic
