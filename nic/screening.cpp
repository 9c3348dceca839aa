#include "nic/screening.hpp"

namespace uroce::nic {
namespace {

// The sender's slip with its ICRC, if that is why the frame was refused or only tolerated.
Objection find_icrc_slip(Reason reason, const wire::Packet& packet, wire::SlipFinder& slips,
                         Time now) {
  const bool is_tolerated = reason == Reason::icrc_tolerated;
  const bool is_wrong = is_tolerated || reason == Reason::icrc_mismatch;
  const bool is_short = reason == Reason::frame_truncated || reason == Reason::udp_length_mismatch;
  if ((!is_wrong && !is_short) || packet.protocol != wire::ip_protocol::udp) return std::nullopt;
  // A port that tolerates them takes such packets at its full rate, and must not pay for each.
  if (is_tolerated && !slips.take_search(now)) return std::nullopt;
  const Bytes held = packet.frame.subspan(packet.ip.data() - packet.frame.data());
  if (auto slip = wire::check_lengths_count_icrc(held, packet.is_ipv4())) return slip;
  if (!is_wrong) return std::nullopt;
  const Refusal slip = slips.name(packet.ip, packet.is_ipv4(), now);
  return slip.reason == Reason::icrc_mismatch ? Objection() : slip;
}

}  // namespace

Incident screening_incident(const Refusal& refusal, const wire::Packet& packet,
                            transport::Endpoint* endpoint, wire::SlipFinder& slips, Time now) {
  const Objection slip = find_icrc_slip(refusal.reason, packet, slips, now);
  const bool is_taken = describe(refusal.reason).answer == Answer::accepted;
  const Refusal& named = slip && !is_taken ? *slip : refusal;
  Incident incident = endpoint != nullptr ? endpoint->incident(named) : Incident{named};
  if (slip && is_taken) incident.cause = Cause{*slip};
  if (packet.has_bth) incident.packet = packet.id();
  incident.peer = packet.source;
  incident.address = packet.destination;
  return incident;
}

}  // namespace uroce::nic
