// What the engine does between passes: QPs come, change state, and go.
#include "transport/engine.hpp"

namespace uroce::transport {
namespace {

Tuning with_peer_window(Tuning tuning, uint32_t packets) {
  tuning.peer_window = packets;
  return tuning;
}

}  // namespace

Engine::Engine(Outlet& outlet, std::shared_ptr<PeerWindows> windows, unsigned lcore,
               const Tuning& tuning)
    : burst_(outlet, with_peer_window(tuning.checked(), windows->packets())),
      windows_(std::move(windows)),
      lcore_(lcore) {}

void Engine::set_port(Mac mac, uint32_t rdma_mtu) {
  mac_ = mac;
  burst_.port_mtu = rdma_mtu;
}

wire::Route Engine::route_of(const Endpoint& endpoint, wire::Path path) const {
  path.service = is_xrc(endpoint.qp.type) ? wire::op::xrc : 0;
  return route_along(path);
}

void Engine::add(Endpoint& endpoint) { endpoints_.emplace(endpoint.qp.qpn, &endpoint); }

void Engine::remove(Endpoint& endpoint) {
  if (endpoint.announce_by_ != never) announce(endpoint);
  enter(endpoint, QpState::reset);
  unlink(endpoint);
  const qp::QueuePair& qp = endpoint.qp;
  if (!qp.is_static && qp.type != QpType::xrc_receive) qp.keys->release(qp.qpn);
  retired_ += endpoint.counters;
}

void Engine::unlink(Endpoint& endpoint) {
  endpoint.turn_hook_.unlink();
  endpoint.touched_hook_.unlink();
  endpoint.timer_hook_.unlink();
  endpoint.wake_at_ = never;
  endpoint.share_.join(nullptr);
  endpoints_.erase(endpoint.qp.qpn);
}

void Engine::hand_over(Endpoint& endpoint) {
  announce(endpoint);
  endpoint.responder_.drop_kept_packets();
  endpoint.requester_.drop_kept_packets();
  leave_peer(endpoint);
  unlink(endpoint);
}

void Engine::take_over(Endpoint& endpoint) {
  add(endpoint);
  const wire::Path path = endpoint.route.path();
  if (!path.destination.is_unspecified()) set_path(endpoint, path);
  schedule(endpoint);
}

void Engine::resume(mr::Errand& errand, int error) {
  errand.error = error;
  Endpoint* const endpoint = find(errand.qpn);
  if (endpoint == nullptr) return;
  endpoint->responder_.resume(burst_);
  schedule(*endpoint);
  touch(*endpoint);
  finish();
}

void Engine::detach(const Ip& group, const Endpoint& endpoint) {
  const auto [first, last] = groups_.equal_range(group);
  const auto member =
      std::find_if(first, last, [&](auto& entry) { return entry.second == &endpoint; });
  if (member != last) groups_.erase(member);
}

Counters Engine::totals() const {
  Counters totals = retired_;
  for (const auto& [qpn, endpoint] : endpoints_) totals += endpoint->counters;
  return totals;
}

Objection Engine::modify(Endpoint& endpoint, const Modification& change) {
  qp::QueuePair& qp = endpoint.qp;
  const QpState to = (change.mask & qp::attr::state) != 0 ? change.state : qp.state();
  if (auto refusal = qp::check_transition(qp.type, qp.state(), to, change.mask)) return refusal;
  qp.attributes.merge(change.attributes, change.mask);
  if ((change.mask & qp::attr::address) != 0) set_path(endpoint, change.path);
  if ((change.mask & qp::attr::max_dest_rd_atomic) != 0) endpoint.responder_.update_depth();
  enter(endpoint, to);
  finish();  // What the change flushes is in the CQs when the verb returns.
  return std::nullopt;
}

void Engine::configure(Endpoint& endpoint, const qp::Attributes& attributes,
                       const wire::Path& path) {
  // A new QP keeps the receives that it has been given.
  if (endpoint.qp.state() != QpState::reset) enter(endpoint, QpState::reset);
  endpoint.qp.attributes = attributes;
  endpoint.qp.attributes.round_depths();
  endpoint.route = route_of(endpoint, path);
  enter(endpoint, QpState::rtr);
  enter(endpoint, QpState::rts);
  finish();
}

void Engine::fail(Endpoint& endpoint, const Cause& cause) {
  endpoint.qp.fail(cause);
  endpoint.qp.observer->on_event(AsyncEvent::qp_fatal);
  endpoint.responder_.stop();
  touch(endpoint);
}

// It may hold, or wait for, a part of the peer's window.
void Engine::leave_peer(Endpoint& endpoint) {
  endpoint.requester_.leave_peer();
  endpoint.share_.leave();
  if (Endpoint* next = endpoint.share_.next_in_line()) schedule(*next);
}

void Engine::set_path(Endpoint& endpoint, const wire::Path& path) {
  endpoint.route = route_of(endpoint, path);
  leave_peer(endpoint);
  // Frames that loop back cannot be lost: their queue pushes back by itself.
  if (!is_reliable(endpoint.qp.type) || path.reach != wire::Reach::wire) {
    return endpoint.share_.join(nullptr);
  }
  endpoint.share_.join(windows_->credit_for(path.destination, lcore_));
}

void Engine::enter(Endpoint& endpoint, QpState state) {
  qp::QueuePair& qp = endpoint.qp;
  const QpState from = qp.state();
  qp.set_state(state);
  if (state != QpState::sqd) qp.attributes.notify_drained = false;
  if (state == QpState::reset) {
    endpoint.responder_.reset();
    endpoint.requester_.reset();
    endpoint.route = {};
    endpoint.throttle.reset();
    endpoint.errored_at_ = never;
    endpoint.established_ = false;
    qp.attributes = {};
    if (Endpoint* next = endpoint.share_.next_in_line()) schedule(*next);
    return;
  }
  if (state == QpState::rtr) {
    if (qp.type == QpType::ud && !qp.is_static) qp.attributes.mtu = limits::mtu;
    endpoint.responder_.start();
  }
  if (state == QpState::rts && from == QpState::rtr) endpoint.requester_.start();
  if (qp.can_send() && from != QpState::rtr) schedule(endpoint);
  if (state == QpState::error) endpoint.responder_.stop();
  touch(endpoint);
}

}  // namespace uroce::transport
