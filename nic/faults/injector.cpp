#include "nic/faults/injector.hpp"

namespace uroce::nic {
namespace {

uint8_t* writable(const Frame& frame, const uint8_t* at) { return frame.data + (at - frame.data); }

void mark_congestion(const Frame& frame, const wire::Packet& packet) {
  uint8_t* ip = writable(frame, packet.ip.data());
  if (!packet.is_ipv4()) {
    ip[1] |= 0x30;
    return;
  }
  ip[1] |= 0x03;
  store_be16(ip + 10, 0);
  store(ip + 10, wire::checksum_finish(wire::checksum_add({ip, wire::ipv4_bytes})));
}

// The last byte that the ICRC covers.
void corrupt(const Frame& frame, const wire::Packet& packet) {
  *writable(frame, &packet.ip[packet.ip.size() - wire::icrc_bytes - 1]) ^= 1;
}

}  // namespace

void FaultInjector::set(const FaultRules& rules) {
  matcher_.set(rules);
  if (!rules.empty()) held_.reserve(max_held);
}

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
    let_overtaken_go(crossing, now);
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
  switch (label.action) {
    case FaultAction::corrupt: nic::corrupt(frame, packet); return true;
    case ecn: mark_congestion(frame, packet); return true;
    case duplicate: {
      const Frame twin = pool_.copy(frame);
      if (!hold({twin, crossing, now}, now, report) && twin.buffer != nullptr) pool_.free(twin);
      return true;
    }
    case reorder:
    case delay:
      if (hold({frame, crossing, now + rule->spec.delay, label.action == reorder}, now, report))
        return false;
      [[fallthrough]];
    default: label.order = Label::Order::lose; return true;
  }
}

// One user's delayed frames may take a quarter of the room. Returns false if there is none.
bool FaultInjector::hold(const Held& held, Time now, const Report& report) {
  const Owner& owner = held.crossing.party.owner;
  const auto same_user = [&](const Held& other) {
    return other.crossing.party.owner.uid == owner.uid;
  };
  const bool over_share =
      held.until > now &&
      std::cmp_greater_equal(std::ranges::count_if(held_, same_user), max_held / 4);
  if (held.frame.buffer == nullptr || held_.size() == max_held || over_share) {
    report({.refusal = {.reason = Reason::queue_full, .field = "delayed frames'"}, .owner = owner});
    return false;
  }
  held_.push_back(held);
  next_release_ = std::min(next_release_, held.until);
  return true;
}

void FaultInjector::let_overtaken_go(const Crossing& crossing, Time now) {
  for (Held& held : held_) {
    const Crossing& its = held.crossing;
    if (held.awaits_next && its.direction == crossing.direction &&
        its.party.device == crossing.party.device && its.party.qpn == crossing.party.qpn) {
      held.until = now;
      next_release_ = std::min(next_release_, now);
    }
  }
}

Time FaultInjector::next_release(unsigned device) const {
  Time next = never;
  for (const Held& held : held_) {
    if (held.crossing.party.device == device) next = std::min(next, held.until);
  }
  return next;
}

void FaultInjector::release(unsigned device, Direction direction, Time now, const Release& take) {
  constexpr Duration wait_for_room = std::chrono::microseconds(20);
  next_release_ = never;
  std::erase_if(held_, [&](Held& held) {
    if (held.until <= now && held.crossing.party.device == device &&
        held.crossing.direction == direction) {
      if (take(held.frame, held.crossing.reach)) return true;
      held.until = now + wait_for_room;
    }
    next_release_ = std::min(next_release_, held.until);
    return false;
  });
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
