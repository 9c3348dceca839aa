// The engine's pass: packets in, turns, timers and completions out.
#include "transport/engine.hpp"

namespace uroce::transport {
namespace {

using namespace std::chrono_literals;

// A pass stays short, so that the port is polled often and the frames are still in cache.
constexpr size_t turns_per_pass = 64;
constexpr size_t frames_per_pass = 64;

bool is_of_service(const wire::Packet& packet, QpType type) {
  const uint8_t service = packet.opcode & wire::op::service_mask;
  if (type == QpType::rc) [[likely]]
    return service == wire::op::rc;
  if (service != wire::op::service(type)) return false;
  return service != wire::op::xrc || packet.info().is_response() == (type == QpType::xrc_send);
}

}  // namespace

Endpoint* Engine::find(Qpn qpn) const {
  const auto found = endpoints_.find(qpn);
  return found == endpoints_.end() ? nullptr : found->second;
}

Endpoint* Engine::receive(const wire::Packet& packet, wire::Reach from, const Refusal* forced) {
  if (Endpoint* endpoint = find(packet.dest_qpn)) [[likely]] {
    return deliver(*endpoint, packet, from, forced) ? endpoint : nullptr;
  }
  deliver_to_group_or_drop(packet, from, forced);
  return nullptr;
}

[[gnu::noinline]] void Engine::deliver_to_group_or_drop(const wire::Packet& packet,
                                                        wire::Reach from, const Refusal* forced) {
  Reason reason = Reason::unknown_qpn;
  if (packet.dest_qpn == multicast_qpn && packet.destination.is_multicast()) {
    const auto [first, last] = groups_.equal_range(packet.destination);
    for (auto member = first; member != last; ++member)
      deliver(*member->second, packet, from, forced);
    if (first != last) return;
    reason = Reason::no_multicast_member;
  }
  burst_.report({.refusal = {.reason = reason, .actual = raw(packet.dest_qpn)},
                 .packet = packet.id(),
                 .peer = packet.source,
                 .address = packet.destination});
}

// Returns whether a train may follow the packet.
bool Engine::deliver(Endpoint& endpoint, const wire::Packet& packet, wire::Reach from,
                     const Refusal* forced) {
  ++endpoint.counters.rx_packets;
  endpoint.counters.rx_bytes += packet.payload.size();
  if (!admits(endpoint, packet)) return false;
  const bool is_marked = packet.met_congestion();
  if (is_marked) notify_congestion(endpoint, packet, from);
  touch(endpoint);
  if (packet.info().is_response()) {
    endpoint.requester_.on_response(packet, burst_);
    return !is_marked;
  }

  qp::QueuePair& qp = endpoint.qp;
  if (qp.leniency.reply_to_sender &&
      !endpoint.route.leads_back_to(packet, tuning().controls_congestion())) {
    aim_at_sender(endpoint, packet, from);
  }
  if (qp.state() == QpState::rtr && qp.type != QpType::ud && !endpoint.established_) {
    endpoint.established_ = true;
    qp.observer->on_event(AsyncEvent::communication_established);
  }
  endpoint.responder_.on_request(packet, burst_, forced);
  return !is_marked;
}

[[gnu::cold, gnu::noinline]] void Engine::aim_at_sender(Endpoint& endpoint,
                                                        const wire::Packet& packet,
                                                        wire::Reach from) const {
  wire::Path path = wire::Path::back_to(packet, mac_);
  path.traffic_class = wire::Path::traffic_class_back_to(packet, tuning().controls_congestion());
  path.source_port = wire::source_port_for(0, endpoint.qp.qpn);
  path.reach = from;
  path.pkey = pkey_;
  endpoint.route = wire::Route(path);
}

// The checks that drop a packet without touching the QP.
bool Engine::admits(Endpoint& endpoint, const wire::Packet& packet) {
  const qp::QueuePair& qp = endpoint.qp;
  const Ip& peer = endpoint.route.path().destination;
  const bool checks_peer = !qp.leniency.any_peer && !peer.is_unspecified();
  const auto drop = [&](const Refusal& refusal) {
    report_drop(endpoint, packet, refusal);
    return false;
  };
  if (packet.opcode == wire::op::cnp)
    return drop(take_cnp(endpoint, !checks_peer || packet.source == peer));
  if (!is_of_service(packet, qp.type))
    return drop(
        {.reason = Reason::transport_mismatch, .actual = packet.opcode, .field = name(qp.type)});
  if (qp.state() == QpState::error) return drop({Reason::qp_in_error});
  if (packet.info().is_response() ? !qp.can_send() : !qp.can_receive())
    return drop({.reason = Reason::qp_not_ready, .field = name(qp.state())});
  if (checks_peer && packet.source != peer) return drop({Reason::wrong_peer});
  return true;
}

[[gnu::cold, gnu::noinline]] void Engine::report_drop(Endpoint& endpoint,
                                                      const wire::Packet& packet,
                                                      const Refusal& refusal) {
  Incident incident = endpoint.incident(refusal, packet);
  incident.address = endpoint.route.path().destination;
  incident.cause = endpoint.qp.cause();
  burst_.report(incident);
}

[[gnu::noinline]] size_t Engine::finish(bool is_paced) {
  if (is_called()) [[unlikely]] {
    windows_->answer(lcore_, [this](Endpoint& next) { schedule(next); });
  }
  run_timers();
  is_paced ? run_paced_turns() : run_turns();
  burst_.commit();
  while (!touched_.empty()) {
    Endpoint& endpoint = touched_.front();
    touched_.pop_front();
    settle(endpoint);
  }
  const size_t frames = burst_.frame_count();
  burst_.send();
  return frames;
}

void Engine::schedule(Endpoint& endpoint) {
  if (endpoint.turn_hook_.is_linked()) return;
  endpoint.ticket_ = ++tickets_;
  turns_.push_back(endpoint);
}

void Engine::touch(Endpoint& endpoint) {
  if (!endpoint.touched_hook_.is_linked()) touched_.push_back(endpoint);
}

// A deadline moves later with every ACK. The timer stays where it is, and is set again when it
// fires early, so a busy QP costs the tree nothing.
void Engine::wake_at(Endpoint& endpoint, Time time) {
  if (time >= endpoint.wake_at_) return;
  endpoint.timer_hook_.unlink();
  endpoint.wake_at_ = time;
  timers_.insert(endpoint);
}

void Engine::run_timers() {
  while (deadline() <= burst_.now && !timers_.empty()) {
    Endpoint& endpoint = *timers_.begin();
    endpoint.timer_hook_.unlink();
    endpoint.wake_at_ = never;
    if (endpoint.qp.can_send()) endpoint.requester_.on_time(burst_);
    if (endpoint.throttle.is_awaited()) schedule(endpoint);
    touch(endpoint);
  }
}

// A QP keeps its place until it has had some of its link, which a lone ACK is not. Those that wait
// hold up none behind them, as these may have an ACK to send, or another link.
[[gnu::noinline]] void Engine::run_paced_turns() {
  const size_t enough = burst_.frame_count() + frames_per_pass;
  decltype(turns_) waiting;
  decltype(turns_) served;
  while (!turns_.empty() && burst_.frame_count() < enough) {
    Endpoint& endpoint = turns_.front();
    turns_.pop_front();
    touch(endpoint);
    const size_t frames = burst_.frame_count();
    const uint64_t bytes = endpoint.counters.tx_bytes;
    if (!take_turn(endpoint)) continue;
    if (burst_.frame_count() <= frames + 1 && endpoint.counters.tx_bytes == bytes) {
      waiting.push_back(endpoint);
    } else {
      endpoint.ticket_ = ++tickets_;
      served.push_back(endpoint);
    }
  }
  turns_.splice(turns_.begin(), waiting);
  turns_.splice(turns_.end(), served);
}

// A QP that finds the room taken by those before it goes first in the next pass. Otherwise the
// order would stay as it is, and on a full port one QP would get all the room.
void Engine::run_turns() {
  if (turns_.empty()) return;
  const Endpoint* const last = &turns_.back();
  const size_t at_start = burst_.frame_count();
  const size_t enough = at_start + frames_per_pass;
  decltype(turns_) crowded_out;
  for (size_t turn = 0; turn < turns_per_pass && burst_.frame_count() < enough; ++turn) {
    Endpoint& endpoint = turns_.front();
    turns_.pop_front();
    touch(endpoint);
    const size_t before = burst_.frame_count();
    if (take_turn(endpoint)) {
      const bool missed = before != at_start && burst_.frame_count() == before;
      missed ? crowded_out.push_back(endpoint) : schedule(endpoint);
    }
    if (&endpoint == last) break;
  }
  turns_.splice(turns_.begin(), crowded_out);
}

// Returns true if the QP has more to send, and waits for nothing but its next turn.
bool Engine::take_turn(Endpoint& endpoint) {
  if (endpoint.throttle.is_on()) [[unlikely]]
    return take_throttled_turn(endpoint);
  if (endpoint.responder_.has_work()) endpoint.responder_.take_turn(burst_);
  return endpoint.requester_.take_turn(burst_) || endpoint.responder_.has_work();
}

// Whichever half of the QP goes first may use up its rate, so they alternate.
[[gnu::noinline]] bool Engine::take_throttled_turn(Endpoint& endpoint) {
  Responder& responder = endpoint.responder_;
  Throttle& throttle = endpoint.throttle;
  throttle.begin_turn(burst_.now);
  const bool responder_first = endpoint.responder_goes_first_;
  if (!throttle.holds_back(burst_.now)) endpoint.responder_goes_first_ = !responder_first;
  if (responder_first && responder.has_work()) responder.take_turn(burst_);
  const bool has_more_requests = endpoint.requester_.take_turn(burst_);
  if (!responder_first && responder.has_work()) responder.take_turn(burst_);
  const bool has_more = has_more_requests || responder.has_work();
  return !throttle.end_turn(burst_.now, has_more) && has_more;
}

void Engine::settle(Endpoint& endpoint) {
  qp::QueuePair& qp = endpoint.qp;
  endpoint.responder_.settle(burst_);
  const bool can_send_more = endpoint.requester_.settle(burst_);
  if (endpoint.throttle.is_awaited()) [[unlikely]] {
    if (endpoint.responder_.has_work()) endpoint.throttle.owe_response(burst_.now);
    wake_at(endpoint, endpoint.throttle.deadline());
  } else if (can_send_more || endpoint.responder_.has_work()) {
    schedule(endpoint);
  }
  if (Endpoint* next = endpoint.share_.next_in_line()) schedule(*next);
  wake_at(endpoint, std::min(endpoint.requester_.deadline(), endpoint.responder_.deadline()));
  endpoint.published_psn_.store(endpoint.expected_psn().value(), std::memory_order_relaxed);

  if (qp.state() == QpState::error) settle_error(endpoint);
  if (!holds_events_back(endpoint)) announce(endpoint);
  if (qp.attributes.notify_drained && qp.state() == QpState::sqd && !endpoint.is_draining()) {
    qp.attributes.notify_drained = false;
    qp.observer->on_event(AsyncEvent::sq_drained);
  }
}

// Waking a program costs as much as moving 16 KiB. So while a QP moves bulk data in every pass,
// its CQ events are spaced out, as a NIC moderates its interrupts. Completions are not delayed.
bool Engine::holds_events_back(Endpoint& endpoint) {
  const uint64_t bytes = endpoint.counters.rx_bytes + endpoint.counters.tx_bytes;
  const bool streams = bytes - std::exchange(endpoint.settled_bytes_, bytes) >= tuning().bulk_bytes;
  if (!streams || endpoint.qp.send_cq == nullptr) return false;
  if (endpoint.announce_by_ == never) {
    endpoint.announce_by_ =
        burst_.now + tuning().time_scale.unstretched(tuning().longest_event_delay);
  }
  if (endpoint.announce_by_ <= burst_.now) return false;
  schedule(endpoint);  // The next pass sees whether the stream has ended.
  wake_at(endpoint, endpoint.announce_by_);
  return true;
}

void Engine::announce(Endpoint& endpoint) {
  endpoint.announce_by_ = never;
  if (endpoint.qp.send_cq != nullptr) endpoint.qp.send_cq->announce();
  if (endpoint.qp.receive_cq != nullptr) endpoint.qp.receive_cq->announce();
}

void Engine::settle_error(Endpoint& endpoint) {
  qp::QueuePair& qp = endpoint.qp;
  endpoint.responder_.settle(burst_);  // The requester may just have failed the QP.
  if (endpoint.errored_at_ == never) {
    endpoint.errored_at_ = burst_.now;
    if (qp.shared_receives) qp.observer->on_event(AsyncEvent::last_wqe_reached);
  }
  // Posting a receive rings no doorbell, so late ones are looked for, less and less often.
  if (qp.receives != nullptr && !qp.shared_receives) {
    const TimeScale scale = tuning().time_scale;
    const Duration pause = std::clamp(burst_.now - endpoint.errored_at_, scale.unstretched(200us),
                                      scale.unstretched(200ms));
    wake_at(endpoint, burst_.now + pause);
  }
}

}  // namespace uroce::transport
