// Follows the CM's messages: they name both QPs, the first PSNs and the MTU of a connection.
#include "explain/analysis.hpp"

namespace uroce::explain {
namespace {

using cm::Type;

bool opens(Type type) { return type == Type::req || type == Type::sidr_req; }

uint32_t bit_of(Type type) {
  return 1U << (static_cast<unsigned>(type) - static_cast<unsigned>(Type::req));
}

void set_state(Flow& flow, const char* state) { flow.state = flow.peer->state = state; }

void close_connection(Flow& flow, const char* state, Nanoseconds time) {
  if (flow.closed) return;
  set_state(flow, state);
  flow.closed = flow.peer->closed = time;
}

}  // namespace

// Returns false for a frame to QP 1 that is to be taken as a plain datagram.
bool Analysis::take_cm(const Frame& frame) {
  constexpr uint8_t cm_class = 7;
  // How much of the MAD must be there: up to its type, a REJ's reason, a REQ's MTU, a REP's PSN.
  constexpr size_t attribute_end = 18;
  constexpr size_t rej_bytes = 24 + 12;
  constexpr size_t req_bytes = 24 + 51;
  constexpr size_t other_bytes = 24 + 23;
  if (!frame.parsed || frame.is_damaged() || frame.payload_held < attribute_end) return false;
  if (frame.payload[1] != cm_class) return false;
  cm::Message message;
  if (const Objection fault = cm::decode(frame, message)) {
    if (fault->reason == Reason::cm_unsupported) return false;
    Flow& flow = flows_.of(frame);
    flow.type = "UD";
    const Event event = enter(flow, frame);
    report_framing(frame, event, &flow);
    findings_.add(*fault, event, &flow);
    return true;
  }
  const Type type = message.type;
  if (frame.payload_held < (type == Type::req   ? req_bytes
                            : type == Type::rej ? rej_bytes
                                                : other_bytes)) {
    ++leftovers_.cm_cut;
    return false;
  }

  Handshake& own = handshake_for(frame, message);
  Flow& flow = *own.flow;
  Event event = enter(flow, frame);
  event.cm_name = cm::name(message.type);
  event.resent = (own.sent & bit_of(message.type)) != 0;
  own.sent |= bit_of(message.type);
  report_framing(frame, event, &flow);
  const bool asks = opens(message.type) || message.type == Type::rep || message.type == Type::dreq;
  if (!event.resent) {
    advance(own, message, event);
    own.tries = 0;
    own.since = event.time;
  } else if (asks) {
    findings_.add({.reason = Reason::cm_resent, .field = event.cm_name}, event, &flow);
  }
  if (asks && message.type != Type::dreq && (own.waiting || !event.resent)) {
    own.waiting = event;
    ++own.tries;
  } else if (!event.resent) {
    own.waiting.reset();
  }
  leave(flow, frame, event);
  return true;
}

Analysis::Handshake& Analysis::handshake_for(const Frame& frame, const cm::Message& message) {
  const Hosts hosts = Hosts::of(frame);
  const auto other = opens(message.type) ? handshakes_.end()
                                         : handshakes_.find({message.remote_id, hosts.reversed()});
  // A REJ or SIDR_REP may have no id of its own, and those of different exchanges must not mix.
  const bool has_id = message.local_id != cm::Id{} || opens(message.type);
  Handshake& own = has_id ? handshakes_[{message.local_id, hosts}] : (anonymous_ = {});
  if (other != handshakes_.end() && other->second.flow != nullptr) {
    other->second.waiting.reset();
    if (own.flow != other->second.flow->peer) own = {.flow = other->second.flow->peer};
    return own;
  }
  // An id is free again once its connection has ended, but a repeated REQ keeps its transaction.
  const bool is_reused = opens(message.type) && own.flow != nullptr && own.flow->closed &&
                         own.transaction != message.transaction;
  if (own.flow == nullptr && message.type == Type::dreq) {
    // The connection was made before the capture began, and is known by its traffic.
    Flow* known = flows_.find(&flows_.direction(hosts), message.qpn);
    if (known != nullptr && known->peer != nullptr) own.flow = known;
  }
  if (own.flow == nullptr || is_reused) {
    Flow& flow = flows_.add(hosts);
    Flows::pair(flow, flows_.add(hosts.reversed()));
    flow.by_cm = flow.peer->by_cm = true;
    own = {.flow = &flow, .transaction = message.transaction};
  }
  return own;
}

void Analysis::advance(Handshake& own, const cm::Message& message, const Event& event) {
  Flow& flow = *own.flow;
  Flow& back = *flow.peer;
  if (opens(message.type)) flow.port = back.port = cm::service_port(message.service_id);
  if (message.type == Type::req || message.type == Type::rep) {
    flows_.name(back, message.qpn);
    back.first_psn = message.psn;
  }
  for (Flow* side : {&flow, &back}) {
    std::vector<Flow*>& nameless = side->direction->nameless;
    if ((message.type == Type::rep || message.type == Type::rtu) && !side->qpn &&
        (nameless.empty() || nameless.back() != side)) {
      nameless.push_back(side);
    }
  }

  const auto report_refusal = [&](uint64_t code, const char* name) {
    close_connection(flow, "rejected", event.time);
    Finding* finding =
        findings_.add({Reason::cm_rejected, 0, code, flow.port.value_or(0), name}, event, &flow);
    if (finding == nullptr) return;
    if (!flow.port) finding->remark = "The capture lacks the request, so the port is unknown.";
    if (message.type == Type::sidr_rep) finding->fix.clear();
  };
  switch (message.type) {
    case Type::req:
      flow.type = back.type = message.service == cm::Service::uc         ? "UC"
                              : message.service == cm::Service::extended ? "XRC"
                                                                         : "RC";
      if (message.mtu >= 1 && message.mtu <= 5) flow.set_mtu(mtu_bytes(message.mtu));
      return set_state(flow, "requested");
    case Type::sidr_req: flow.type = back.type = "UD"; return set_state(flow, "requested");
    case Type::rep: return set_state(flow, "accepted");
    case Type::rtu: return set_state(flow, "established");
    case Type::rej:
      return report_refusal(static_cast<uint64_t>(message.reason), cm::name(message.reason));
    case Type::sidr_rep:
      if (message.status == cm::SidrStatus::success)
        return close_connection(flow, "resolved", event.time);
      return report_refusal(static_cast<uint64_t>(message.status), cm::name(message.status));
    case Type::dreq:
    case Type::drep: return close_connection(flow, "disconnected", event.time);
    case Type::mra: return;
  }
}

}  // namespace uroce::explain
