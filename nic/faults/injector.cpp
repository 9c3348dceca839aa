#include "nic/faults/injector.hpp"

#include "nic/congestion.hpp"

namespace uroce::nic {
namespace {

// The last byte that the ICRC covers.
void corrupt(Frame& frame, const wire::Packet& packet) {
  frame.seal();
  frame.writable(packet.ip)[packet.ip.size() - wire::icrc_bytes - 1] ^= 1;
  frame.icrc = Icrc::unchecked;
}

}  // namespace

bool FaultInjector::lets_pass(Frame& frame, const wire::Packet& packet, const Crossing& crossing,
                              Time now, const Report& report) {
  using enum FaultAction;
  Label& label = frame.label;
  if (matcher_.empty() || label.order == Label::Order::stay_lost) return true;
  const bool incoming = crossing.direction == Direction::rx;
  const FaultRule* rule =
      matcher_.match({crossing.direction, packet, crossing.party, crossing.attributes,
                      incoming && label.has_sender ? std::optional(label.sender) : std::nullopt});
  if (rule == nullptr) {
    held_.let_overtaken_go(crossing, now);
    return true;
  }
  label.fault_id = rule->id;
  label.action = rule->spec.action;
  label.reason = rule->spec.forced;
  if (label.action == rnr || label.action == nak || label.action == fail_qp) {
    label.order = label.action == fail_qp ? Label::Order::fail_qp : Label::Order::refuse;
    return true;  // The QP reports it.
  }
  report({.refusal = label.fault(),
          .owner = crossing.party.owner,
          .qpn = crossing.party.qpn,
          .packet = packet.id(),
          .peer = incoming ? packet.source : packet.destination,
          .outgoing = !incoming});
  const auto hold = [&](HeldFrames::Wait wait, Time until) {
    if (held_.hold(frame, crossing, wait, until)) return true;
    report({.refusal = {.reason = Reason::queue_full, .field = "delayed frames'"},
            .owner = crossing.party.owner});
    return false;
  };
  switch (label.action) {
    case FaultAction::corrupt: nic::corrupt(frame, packet); return true;
    case ecn: mark_congestion(frame.data, packet); return true;
    case duplicate: hold(HeldFrames::Wait::none, now); return true;
    case reorder:
    case delay:
      if (hold(label.action == reorder ? HeldFrames::Wait::for_next : HeldFrames::Wait::for_time,
               now + rule->spec.delay)) {
        pool_.free(frame);
        return false;
      }
      [[fallthrough]];
    default: label.order = Label::Order::lose; return true;
  }
}

std::optional<Incident> fail_qp(transport::Engine& engine, transport::Endpoint& endpoint,
                                const Refusal& fault, std::optional<PacketId> packet) {
  if (endpoint.qp.state() == QpState::error) return std::nullopt;
  Incident incident = endpoint.incident(fault, packet);
  incident.fatal = true;
  engine.report(incident);
  engine.fail(endpoint, {fault, packet});
  return incident;
}

}  // namespace uroce::nic
