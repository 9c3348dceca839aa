#include "tests/sim/connector.hpp"

namespace uroce::sim {
namespace {

using namespace std::chrono_literals;
using Kind = cm::Event::Kind;

bool is_finished(const Link& link) {
  return std::ranges::all_of(
      link.sides, [](const Side& side) { return side.open && side.completed == side.ops.size(); });
}

cm::Message offer_of(const Side& side, cm::Type type) {
  return {.type = type,
          .qpn = side.qp->qpn(),
          .psn = side.attributes.rq_psn,
          .responder_resources = side.attributes.max_dest_rd_atomic,
          .initiator_depth = side.attributes.max_rd_atomic,
          .rnr_retry_count = side.peer->attributes.rnr_retry,
          .retry_count = side.attributes.retry_count,
          .mtu = mtu_code(side.attributes.mtu),
          .ack_timeout = side.attributes.timeout};
}

// From now on whatever the program posts is flushed.
void stop_qp(Side& side) {
  side.node->host.move(*side.qp, QpState::error);
  side.open = true;
}

}  // namespace

Connector::Connector(Scenario& scenario, Random& random) : scenario_(scenario) {
  for (Node& node : scenario.nodes)
    node.host.on_cm = [this, &node] { take_output(node.host.machine.now, node); };
  for (Link& link : scenario.links) {
    if (!link.uses_cm) continue;
    const uint32_t closer = random.below(3);  // With 2, their DREQs cross.
    for (uint32_t i = 0; i < 2; ++i) {
      const bool active = link.sides[i].is_active;
      // A slow passive program makes the REQ come again, which gets an MRA.
      const Duration slow = !active && random.percent(10) ? 1500ms : 100us;
      Party& party = parties_.emplace_back(
          Party{&link.sides[i], active, closer != 1 - i, random.percent(5), random.up_to(slow)});
      if (party.active) party.due = Time{} + party.delay;
    }
  }
}

Time Connector::deadline(const Node& node) const {
  Time next = never;
  for (const Party& party : parties_) {
    if (party.side->node != &node) continue;
    const bool has_data = party.stage == Stage::connecting && !party.side->qp->events.empty();
    next = std::min(next, has_data || wants_to_leave(party) ? Time{} : due(party));
  }
  return next;
}

bool Connector::is_done() const {
  return std::ranges::all_of(parties_, [](auto& party) { return party.stage == Stage::over; }) &&
         std::ranges::all_of(scenario_.nodes,
                             [](Node& node) { return manager_of(node).counts() == cm::Counts{}; });
}

// On a sound link only the closer leaves, so its peer ends only if it is told.
bool Connector::wants_to_leave(const Party& party) const {
  const Link& link = *party.side->link;
  if (party.stage == Stage::idle) return !party.active && peer_of(party).stage == Stage::over;
  return party.stage == Stage::connected && (party.closes || link.cut) && is_finished(link);
}

void Connector::run(Time now, Node& node) {
  if (parties_.empty()) return;
  cm::Manager& manager = manager_of(node);
  for (Party& party : parties_) {
    if (party.side->node != &node) continue;
    if (due(party) <= now) {
      party.due = never;
      party.active ? connect(now, party) : answer(now, party);
    }
    for (const AsyncEvent event : std::exchange(party.side->qp->events, {})) {
      const bool counts = event == AsyncEvent::communication_established;
      if (counts && party.stage == Stage::connecting) manager.notify(party.id);
    }
    if (wants_to_leave(party)) leave(now, party);
  }
  take_output(now, node);
}

void Connector::hang_up(Time now, Side& side) {
  leave(now, *std::ranges::find(parties_, &side, &Party::side));
  take_output(now, *side.node);
}

void Connector::take_output(Time now, Node& node) {
  for (std::vector<cm::Event> events; !(events = node.host.agent().take_cm_events()).empty();) {
    for (const cm::Event& event : events) {
      if (event.kind == Kind::request) {
        on_request(now, node, event);
        continue;
      }
      for (Party& party : parties_) {
        if (party.side->node == &node && party.id == event.id) on_event(now, party, event.kind);
      }
    }
  }
}

void Connector::on_incident(const Incident& incident) {
  if (incident.refusal.reason != Reason::cm_timeout) return;
  for (const Party& party : parties_) {
    Side& side = *party.side;
    if (incident.qpn != side.qp->qpn()) continue;
    require(side.link->cut || harm >= cm::timing::retries, side,
            "its CM gives up only if every try meets a fault");
    side.link->cut = true;
  }
}

void Connector::on_request(Time now, Node& node, const cm::Event& event) {
  Party& party = parties_.at(event.message.service_id);
  if (party.stage == Stage::idle) {
    party.stage = Stage::asked;
    party.id = event.id;
    party.due = now + party.delay;
    return;
  }
  // Once a connection is ending, a copy of its REQ counts as a new one. Nothing listens by then.
  const Link& link = *party.side->link;
  require(link.cut || is_finished(link), *party.side, "one request comes for one connect");
  manager_of(node).refuse(event.id, cm::Rej::invalid_service_id, {Reason::cm_no_listener});
}

void Connector::on_event(Time now, Party& party, Kind kind) {
  Side& side = *party.side;
  cm::Manager& manager = manager_of(*side.node);
  if (kind == Kind::reply || kind == Kind::established) {
    require(party.stage == Stage::connecting && party.active == (kind == Kind::reply), side,
            "it is connected once");
    ready_qp(party, QpState::rts);
    if (party.active) manager.confirm(party.id);
    party.stage = Stage::connected;
    side.open = true;
  } else if (kind == Kind::disconnected) {
    require(party.stage == Stage::connected || party.stage == Stage::leaving, side,
            "it is disconnected once, and after it was connected");
    require(side.link->cut || is_finished(*side.link), side, "a disconnect has a cause");
    manager.disconnect(now, party.id);
    stop_qp(side);
    party.stage = Stage::time_wait;
  } else if (kind == Kind::time_wait_exit) {
    require(party.stage == Stage::time_wait, side, "time-wait follows a disconnect");
    end(now, party);
  } else {
    require(side.link->cut, side, "a rejection or a timeout has a cause");
    end(now, party);
  }
}

void Connector::connect(Time now, Party& party) {
  const Side& side = *party.side;
  if (side.link->has_no_path) return end(now, party);
  cm::Message request = offer_of(side, cm::Type::req);
  request.service_id = index_of(peer_of(party));
  party.id = manager_of(*side.node).connect(now, {}, *side.path, request).value_or(cm::Id{});
  party.stage = Stage::connecting;
}

void Connector::answer(Time now, Party& party) {
  Side& side = *party.side;
  cm::Manager& manager = manager_of(*side.node);
  if (party.rejects) {
    side.link->cut = true;
    require(manager.reject(now, party.id, cm::Rej::consumer), side, "it may reject");
    return end(now, party);
  }
  require(manager.accept(now, party.id, offer_of(side, cm::Type::rep)), side, "it may accept");
  ready_qp(party, QpState::rtr);
  party.stage = Stage::connecting;
}

void Connector::ready_qp(Party& party, QpState state) {
  Side& side = *party.side;
  const cm::Connection& connection = manager_of(*side.node).connection(party.id);
  const cm::Terms& terms = connection.terms;
  const qp::Attributes& wanted = side.attributes;
  require(terms.peer_qpn == wanted.dest_qpn && terms.receive_psn == wanted.rq_psn &&
              terms.send_psn == wanted.sq_psn && mtu_bytes(terms.mtu) == wanted.mtu &&
              terms.responder_resources == wanted.max_dest_rd_atomic &&
              terms.initiator_depth == wanted.max_rd_atomic &&
              terms.retry_count == wanted.retry_count &&
              terms.rnr_retry_count == wanted.rnr_retry && terms.ack_timeout == wanted.timeout,
          side, "the CM brings the terms that the two programs offered");
  side.node->host.bring_up(*side.qp, wanted, connection.path, state);
}

void Connector::leave(Time now, Party& party) {
  if (party.stage >= Stage::leaving) return;
  Side& side = *party.side;
  if (party.stage == Stage::idle || !manager_of(*side.node).disconnect(now, party.id)) {
    return end(now, party);
  }
  stop_qp(side);
  party.stage = Stage::leaving;
}

void Connector::end(Time now, Party& party) {
  if (party.stage != Stage::idle) manager_of(*party.side->node).release(now, party.id);
  stop_qp(*party.side);
  party.stage = Stage::over;
  party.id = {};
  party.due = never;
}

}  // namespace uroce::sim
