// What the manager does with each message that arrives.
#include <algorithm>

#include "transport/cm/manager.hpp"

namespace uroce::cm {
namespace {

Duration bounded(uint8_t exponent) {
  return ib_timeout(std::clamp(exponent, timing::response, timing::longest_response));
}

Refusal stale() {
  return refused(Rej::stale_connection,
                 "the peer's QP or communication id belongs to an earlier connection, which is now "
                 "being ended, so a new try will pass");
}

// The peer's depths are ours the other way round.
void take_peer_side(Connection& c, const Message& message) {
  c.remote_id = message.local_id;
  c.peer_guid = message.guid;
  c.terms.peer_qpn = message.qpn;
  c.terms.send_psn = message.psn;
  c.terms.responder_resources = message.initiator_depth;
  c.terms.initiator_depth = message.responder_resources;
  c.terms.rnr_retry_count = message.rnr_retry_count;
}

// The transaction id says nothing: hand-made initiators use one for every connection.
bool repeats(const Connection& c, const Message& request) {
  return request.service_id == c.service_id && request.guid == c.peer_guid &&
         request.qpn == c.terms.peer_qpn && request.psn == c.terms.send_psn;
}

Message mra(const Connection& c) {
  return {.type = Type::mra,
          .local_id = c.id,
          .subject = c.passive ? Subject::req : Subject::rep,
          .service_timeout = timing::longest_response};
}

}  // namespace

void Manager::receive(Time now, const wire::Packet& packet, const wire::Path& back) {
  const bool can_answer = packet.source_qpn != Qpn{} && packet.source_qpn != multicast_qpn;
  Arrival in{now, {}, back, can_answer ? packet.source_qpn : gsi_qpn};
  if (const Objection refusal = decode(packet, in.message)) {
    output_.incidents.push_back(
        {.refusal = *refusal, .qpn = gsi_qpn, .packet = packet.id(), .peer = back.destination});
    return;
  }
  const Type type = in.message.type;
  if (type == Type::req || type == Type::sidr_req) return on_request(in);

  Connection* c = addressee(in);
  if (c == nullptr) return on_stray(in);
  if (c->path.destination != back.destination) {
    const Refusal refusal{
        .reason = Reason::cm_wrong_peer, .actual = raw(c->id), .field = name(type)};
    output_.incidents.push_back({.refusal = refusal,
                                 .owner = c->owner,
                                 .peer = back.destination,
                                 .address = c->path.destination});
    return;
  }
  if (c->has_final_answer()) {
    // The peer goes on as if the connection lived, so it has missed the REJ.
    if (type == Type::dreq) return answer(in, {.type = Type::drep, .local_id = c->id});
    if (type == Type::rep || type == Type::rtu || type == Type::mra) send_last(*c);
    return;
  }
  switch (type) {
    case Type::rep: return on_rep(*c, in);
    case Type::rtu: notify(c->id); return;
    case Type::mra: return on_mra(*c, in);
    case Type::rej: return on_rej(*c, in);
    case Type::dreq: return on_dreq(*c, in);
    case Type::sidr_rep: return on_sidr_rep(*c, in);
    default:
      if (c->state == State::dreq_sent) finish_disconnect(now, *c);
  }
}

void Manager::on_request(const Arrival& in) {
  const Message& request = in.message;
  const bool datagram = request.type == Type::sidr_req;
  const auto known = by_request_.find({in.back.destination, request.local_id, datagram});
  Connection* earlier = known == by_request_.end() ? nullptr : &table_.at(known->second);
  if (earlier != nullptr && repeats(*earlier, request) && answer_duplicate(*earlier, in)) return;

  const bool id_in_use = earlier != nullptr && earlier->state <= State::established;
  if (id_in_use) end_stale(in.now, *earlier);
  Connection& c = open_passive(in);
  const auto full = [&](size_t limit, const char* what) {
    refuse(c.id, Rej::no_resources,
           {.reason = Reason::quota_reached, .expected = limit, .field = what});
  };
  if (id_in_use || (!datagram && !claim_peer_qp(in.now, c))) {
    return refuse(c.id, Rej::stale_connection, stale());
  }
  if (half_open_.at(in.back.destination) > limits_.half_open_per_peer) {
    return full(limits_.half_open_per_peer, "half-open connections from one address");
  }
  if (table_.size() - time_wait_.size() > limits_.connections) {
    return full(limits_.connections, "connections");
  }
  by_request_[request_key(c)] = c.id;
  raise(c, Event::Kind::request, request);
}

// Returns false if the request should start a new connection after all.
bool Manager::answer_duplicate(Connection& c, const Arrival& in) {
  if (c.state == State::req_received && !c.datagram) answer(in, mra(c));
  if (c.state == State::rep_sent || c.has_final_answer()) send_last(c);
  if (c.state <= State::dreq_sent || c.has_final_answer()) return true;
  // As on Linux, a peer may connect again at once with the very same REQ. But a late copy must
  // not end the connection that its QP has moved on to.
  return by_peer_qp_.contains(qp_key(c));
}

Connection& Manager::open_passive(const Arrival& in) {
  const Message& request = in.message;
  Connection& c = open();
  c.passive = true;
  c.datagram = request.type == Type::sidr_req;
  c.path = in.back;
  c.peer_cm_qpn = in.source_qpn;
  c.transaction = request.transaction;
  c.service_id = request.service_id;
  take_peer_side(c, request);
  if (c.datagram) {
    c.peer_interval = ib_timeout(timing::longest_response);
  } else {
    c.path.flow_label = request.flow_label;
    c.path.traffic_class = request.traffic_class;
    c.path.source_port = wire::source_port_for(request.flow_label, gsi_qpn);
    c.terms.mtu = request.mtu;
    c.terms.retry_count = request.retry_count;
    c.terms.ack_timeout = request.ack_timeout;
    c.retries = request.max_cm_retries;
    c.interval = bounded(request.local_response_timeout);
    c.peer_interval = bounded(request.remote_response_timeout);
  }
  enter(c, State::req_received, in.now + timing::program);
  return c;
}

Connection* Manager::addressee(const Arrival& in) {
  const Message& message = in.message;
  Id id = message.remote_id;
  if (message.type == Type::rej && id == Id{}) {
    // The peer gave up before it learnt our id.
    const auto known = by_request_.find({in.back.destination, message.local_id, false});
    if (known != by_request_.end()) id = known->second;
  }
  const auto entry = table_.find(id);
  if (entry == table_.end()) return nullptr;
  Connection& c = entry->second;
  if (c.state == State::closed || c.datagram != (message.type == Type::sidr_rep)) return nullptr;
  const bool knows_peer = c.passive || c.remote_id != Id{};
  return !knows_peer || c.remote_id == message.local_id ? &c : nullptr;
}

void Manager::on_stray(const Arrival& in) {
  const Message& message = in.message;
  Incident incident{.refusal = {.reason = Reason::cm_unknown_connection,
                                .actual = raw(message.remote_id),
                                .field = name(message.type)},
                    .peer = in.back.destination};
  if (message.type == Type::dreq) {
    // Our DREP was lost, or we have restarted. Either way the peer should stop waiting.
    answer(in, {.type = Type::drep, .local_id = message.remote_id});
    incident.answer = Answer::replayed;
  } else if (message.type == Type::rep) {
    answer(in, {.type = Type::rej,
                .local_id = message.remote_id,
                .subject = Subject::rep,
                .reason = Rej::invalid_comm_id});
    incident.answer = Answer::reject;
  }
  output_.incidents.push_back(incident);
}

void Manager::on_rep(Connection& c, const Arrival& in) {
  if (c.passive) return;
  if (c.state == State::rep_received) return answer(in, mra(c));
  if (c.state == State::established) return send_last(c);
  if (c.state != State::req_sent) return;

  take_peer_side(c, in.message);
  c.interval = ib_timeout(timing::response);
  enter(c, State::rep_received, in.now + timing::program);
  if (claim_peer_qp(in.now, c)) return raise(c, Event::Kind::reply, in.message);
  Refusal refusal = stale();
  refusal.detail = service_port(c.service_id);
  report(c, refusal);
  raise(c, Event::Kind::rejected, {.type = Type::rej, .reason = Rej::stale_connection});
  abort(in.now, c, Rej::stale_connection);
}

// The tries go on, further apart, so that a lost REJ is still asked for again.
void Manager::on_mra(Connection& c, const Arrival& in) {
  const bool awaited = (c.state == State::req_sent && in.message.subject == Subject::req) ||
                       (c.state == State::rep_sent && in.message.subject == Subject::rep);
  if (!awaited || std::exchange(c.extended, true)) return;
  c.interval = std::max(c.interval, bounded(in.message.service_timeout));
  c.tries = 1;
  enter(c, c.state, in.now + c.interval);
}

void Manager::on_rej(Connection& c, const Arrival& in) {
  if (c.state == State::dreq_sent) return finish_disconnect(in.now, c);
  if (c.state > State::established) return;
  report(c, {.reason = Reason::cm_rejected,
             .actual = static_cast<uint16_t>(in.message.reason),
             .detail = service_port(c.service_id),
             .field = name(in.message.reason)});
  raise(c, Event::Kind::rejected, in.message);
  close(c);
}

void Manager::on_dreq(Connection& c, const Arrival& in) {
  if (c.state == State::req_sent) return on_stray(in);
  // The peer will ask again, by when our program has taken the REP or turned it down.
  if (c.state == State::rep_received || c.state == State::req_received) return;
  if (in.message.qpn != c.terms.qpn) {
    return report(c, {.reason = Reason::cm_malformed,
                      .expected = raw(c.terms.qpn),
                      .actual = raw(in.message.qpn),
                      .field = "remote QPN in the DREQ"});
  }
  // The answer does not wait for the program, so a stopped one cannot hold its peer up.
  answer(in, {.type = Type::drep, .local_id = c.id});
  if (c.state == State::dreq_sent) return finish_disconnect(in.now, c);
  notify(c.id);
  if (c.state != State::established) return;
  enter(c, State::dreq_received);
  raise(c, Event::Kind::disconnected);
}

void Manager::on_sidr_rep(Connection& c, const Arrival& in) {
  if (c.state != State::req_sent) return;
  if (in.message.status != SidrStatus::success) {
    report(c, {.reason = Reason::cm_rejected,
               .actual = static_cast<uint8_t>(in.message.status),
               .detail = service_port(c.service_id),
               .field = name(in.message.status)});
  }
  c.terms.peer_qpn = in.message.qpn;
  raise(c, Event::Kind::reply, in.message);
  close(c);
}

// A QP has one connection. If it seems to have two, the peer has forgotten the first.
bool Manager::claim_peer_qp(Time now, Connection& c) {
  const auto [entry, is_new] = by_peer_qp_.emplace(qp_key(c), c.id);
  if (!is_new) end_stale(now, table_.at(entry->second));
  return is_new;
}

void Manager::end_stale(Time now, Connection& c) {
  if (disconnect(now, c.id)) return;
  raise(c, Event::Kind::rejected, {.type = Type::rej, .reason = Rej::stale_connection});
  abort(now, c, Rej::stale_connection);
}

// An answer that is not kept, since the peer will ask again if it is lost.
void Manager::answer(const Arrival& in, Message message) {
  message.transaction = in.message.transaction;
  message.remote_id = in.message.local_id;
  output_.mads.push_back({in.back, in.source_qpn, encode(message)});
}

}  // namespace uroce::cm
