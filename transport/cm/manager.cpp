// The manager's calls, timers and bookkeeping. arrivals.cpp has what it does with each message.
#include "transport/cm/manager.hpp"

#include <algorithm>

namespace uroce::cm {
namespace {

uint64_t milliseconds(Duration duration) {
  return std::chrono::duration_cast<std::chrono::milliseconds>(duration).count();
}

// The key may have passed to a newer connection.
template <class Index>
void unindex(Index& index, const typename Index::key_type& key, Id id) {
  const auto entry = index.find(key);
  if (entry != index.end() && entry->second == id) index.erase(entry);
}

SidrStatus sidr_status(Rej reason) {
  if (reason == Rej::invalid_service_id) return SidrStatus::unsupported;
  return reason == Rej::no_resources ? SidrStatus::no_qp : SidrStatus::rejected;
}

}  // namespace

const char* name(State state) {
  constexpr std::array names{"REQ sent",      "REQ received", "REP sent",
                             "REP received",  "established",  "DREQ sent",
                             "DREQ received", "time-wait",    "closed"};
  return names[static_cast<size_t>(state)];
}

std::optional<Id> Manager::connect(Time now, const Owner& owner, const wire::Path& path,
                                   Message request) {
  if (table_.size() - time_wait_.size() >= limits_.connections) {
    const Refusal full{
        .reason = Reason::quota_reached, .expected = limits_.connections, .field = "connections"};
    output_.incidents.push_back({.refusal = full, .owner = owner, .peer = path.destination});
    return std::nullopt;
  }
  Connection& c = open();
  c.datagram = request.type == Type::sidr_req;
  c.owner = owner;
  c.path = path;
  c.transaction = uint64_t{seed_} << 32 | raw(c.id);
  c.service_id = request.service_id;
  c.terms = {.qpn = request.qpn,
             .receive_psn = request.psn,
             .mtu = request.mtu,
             .responder_resources = request.responder_resources,
             .initiator_depth = request.initiator_depth,
             .retry_count = request.retry_count,
             .ack_timeout = request.ack_timeout};

  request.remote_response_timeout = request.local_response_timeout = timing::response;
  request.max_cm_retries = timing::retries;
  request.local_gid = path.source;
  request.remote_gid = path.destination;
  request.flow_label = path.flow_label;
  request.traffic_class = path.traffic_class;
  request.hop_limit = path.hop_limit;
  send_and_wait(now, c, request, State::req_sent);
  return c.id;
}

bool Manager::accept(Time now, Id id, Message reply) {
  Connection& c = table_.at(id);
  if (c.state != State::req_received) return false;
  c.terms.qpn = reply.qpn;
  if (c.datagram) {
    send(c, reply);
    enter_time_wait(c, now + 2 * c.peer_interval);
    return true;
  }
  c.terms.receive_psn = reply.psn;
  c.terms.responder_resources = reply.responder_resources;
  c.terms.initiator_depth = reply.initiator_depth;
  reply.target_ack_delay = timing::target_ack_delay;
  send_and_wait(now, c, reply, State::rep_sent);
  return true;
}

bool Manager::confirm(Id id) {
  Connection& c = table_.at(id);
  if (c.state != State::rep_received) return false;
  send(c, {.type = Type::rtu});
  enter(c, State::established);
  return true;
}

bool Manager::reject(Time now, Id id, Rej reason, Bytes private_data) {
  Connection& c = table_.at(id);
  if (!c.is_half_open() && c.state != State::rep_received) return false;
  if (private_data.size() > private_bytes(c.datagram ? Type::sidr_rep : Type::rej)) return false;
  abort(now, c, reason, private_data);
  return true;
}

void Manager::refuse(Id id, Rej reason, Refusal why) {
  Connection& c = table_.at(id);
  why.detail = service_port(c.service_id);
  report(c, why);
  output_.incidents.back().answer = Answer::reject;
  c.released = true;
  if (c.state == State::req_received) {
    // With no state kept, the REJ names no id of ours.
    c.id = Id{};
    send_rejection(c, reason);
    c.id = id;
  }
  close(c);
}

bool Manager::notify(Id id) {
  Connection& c = table_.at(id);
  if (c.state != State::rep_sent) return false;
  enter(c, State::established);
  raise(c, Event::Kind::established);
  return true;
}

bool Manager::disconnect(Time now, Id id) {
  Connection& c = table_.at(id);
  switch (c.state) {
    // The peer may well be established already, and a DREQ is repeated where a REJ is not.
    case State::rep_sent:
    case State::established:
      send_and_wait(now, c, {.type = Type::dreq, .qpn = c.terms.peer_qpn}, State::dreq_sent);
      return true;
    case State::dreq_received: enter_time_wait(c, now + timing::time_wait); return true;
    default: return false;
  }
}

void Manager::release(Time now, Id id) {
  Connection& c = table_.at(id);
  c.released = true;
  switch (c.state) {
    case State::req_sent: return c.datagram ? close(c) : abort(now, c, Rej::timeout);
    case State::req_received:
    case State::rep_received: return abort(now, c, Rej::consumer);
    case State::closed: return close(c);
    default: disconnect(now, id);
  }
}

Time Manager::deadline() const {
  const auto first = [](const Timers& timers) {
    return timers.empty() ? never : timers.begin()->first;
  };
  return std::min(first(waits_), first(time_wait_));
}

void Manager::expire(Time now) {
  while (!waits_.empty() && waits_.begin()->first <= now) {
    on_timeout(now, table_.at(waits_.begin()->second));
  }
  while (!time_wait_.empty() && time_wait_.begin()->first <= now) {
    leave_time_wait(table_.at(time_wait_.begin()->second));
  }
}

Counts Manager::counts() const {
  Counts counts{.connections = table_.size() - time_wait_.size(), .time_wait = time_wait_.size()};
  for (const auto& [peer, count] : half_open_) counts.half_open += count;
  return counts;
}

void Manager::on_timeout(Time now, Connection& c) {
  if (c.state == State::req_received || c.state == State::rep_received) {
    report(c, {.reason = Reason::cm_unanswered,
               .expected = milliseconds(timing::program),
               .detail = service_port(c.service_id),
               .field = c.passive ? "request" : "reply"});
  } else if (c.tries <= c.retries) {
    ++c.tries;
    send_last(c);
    return enter(c, c.state, now + c.interval);
  } else {
    report(c, {.reason = Reason::cm_timeout,
               .expected = milliseconds(c.interval),
               .actual = c.tries,
               .detail = service_port(c.service_id),
               .field = name(c.last_type)});
  }
  if (c.state == State::dreq_sent) return finish_disconnect(now, c);
  raise(c, Event::Kind::timed_out);
  if (c.datagram && !c.passive) return close(c);
  abort(now, c, Rej::timeout);
}

Connection& Manager::open() {
  Id id{};
  while (id == Id{} || table_.contains(id)) id = Id{seed_ ^ ++opened_};
  Connection& c = table_[id];
  c.id = id;
  return c;
}

// Every change of state comes through here, so that timers, counts and indexes follow it.
void Manager::enter(Connection& c, State state, Time deadline) {
  const auto timers = [&]() -> Timers& {
    return c.state == State::time_wait ? time_wait_ : waits_;
  };
  const Ip& peer = c.path.destination;
  timers().erase({c.deadline, c.id});
  if (c.is_half_open() && --half_open_[peer] == 0) half_open_.erase(peer);
  c.state = state;
  c.deadline = deadline;
  if (c.is_half_open()) ++half_open_[peer];
  if (deadline != never) timers().emplace(deadline, c.id);
  if (state > State::established) unindex(by_peer_qp_, qp_key(c), c.id);
}

// Making room, rather than refusing, keeps one busy peer from shutting the others out.
void Manager::enter_time_wait(Connection& c, Time until) {
  if (!time_wait_.empty() && time_wait_.size() >= limits_.time_wait) {
    Connection& first = table_.at(time_wait_.begin()->second);
    report(first, {.reason = Reason::cm_time_wait_full, .expected = limits_.time_wait});
    leave_time_wait(first);
  }
  enter(c, State::time_wait, until);
}

void Manager::leave_time_wait(Connection& c) {
  if (!c.has_final_answer()) raise(c, Event::Kind::time_wait_exit);
  close(c);
}

void Manager::finish_disconnect(Time now, Connection& c) {
  raise(c, Event::Kind::disconnected);
  enter_time_wait(c, now + timing::time_wait);
}

void Manager::close(Connection& c) {
  enter(c, State::closed);
  unindex(by_request_, request_key(c), c.id);
  if (c.released) table_.erase(Id{c.id});
}

void Manager::send_rejection(Connection& c, Rej reason, Bytes private_data) {
  Message message{.type = c.datagram ? Type::sidr_rep : Type::rej,
                  .subject = c.state == State::req_received   ? Subject::req
                             : c.state == State::rep_received ? Subject::rep
                                                              : Subject::other,
                  .reason = reason,
                  .info_length = static_cast<uint8_t>(reason == Rej::timeout ? sizeof guid_ : 0),
                  .status = sidr_status(reason)};
  message.set_private_data(private_data);
  send(c, message);
}

// Nothing acknowledges a REJ, so it is kept for as long as the peer may take to ask again.
void Manager::abort(Time now, Connection& c, Rej reason, Bytes private_data) {
  send_rejection(c, reason, private_data);
  enter_time_wait(c, now + std::max(2 * c.peer_interval, timing::time_wait));
}

void Manager::send(Connection& c, Message message) {
  message.transaction = c.transaction;
  message.local_id = c.id;
  message.remote_id = c.remote_id;
  message.service_id = c.service_id;
  message.guid = guid_;
  message.pkey = pkey_;
  c.last_type = message.type;
  c.last = encode(message);
  send_last(c);
}

void Manager::send_and_wait(Time now, Connection& c, const Message& message, State state) {
  send(c, message);
  c.tries = 1;
  enter(c, state, now + c.interval);
}

void Manager::send_last(const Connection& c) {
  output_.mads.push_back({c.path, c.peer_cm_qpn, c.last, c.owner});
}

void Manager::raise(const Connection& c, Event::Kind kind, const Message& message) {
  if (!c.released) output_.events.push_back({kind, c.id, message});
}

void Manager::report(const Connection& c, Refusal refusal) {
  Incident incident{.refusal = refusal, .owner = c.owner, .peer = c.path.destination};
  if (c.terms.qpn != Qpn{}) incident.qpn = c.terms.qpn;
  incident.outgoing = refusal.reason == Reason::cm_timeout;
  output_.incidents.push_back(incident);
}

}  // namespace uroce::cm
