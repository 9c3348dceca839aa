// Congestion notifications: those that marked packets draw, and those that arrive.
#include "transport/engine.hpp"

namespace uroce::transport {
namespace {

constexpr uint8_t cnp_traffic_class = 48 << 2 | wire::ecn::ect0;  // DSCP 48.
constexpr size_t cnp_reserved_bytes = 16;
constexpr uint8_t becn = 0x40;

constexpr mr::CopyStream no_copies{};

}  // namespace

// The CNP has ConnectX's form: UDP source port 0, BECN set, MigReq clear and PSN 0.
[[gnu::cold, gnu::noinline]] void Engine::notify_congestion(Endpoint& endpoint,
                                                            const wire::Packet& marked,
                                                            wire::Reach from) {
  ++endpoint.counters.ecn_marked;
  if (marked.info().operation == wire::Operation::acknowledge ||
      marked.destination.is_multicast() || burst_.now < endpoint.next_cnp_at_) {
    return;
  }
  wire::Path path = wire::Path::back_to(marked, mac_);
  path.traffic_class = cnp_traffic_class;
  path.source_port = 0;
  path.reach = from;
  path.pkey = pkey_;
  const qp::QueuePair& qp = endpoint.qp;
  const Qpn sender = qp.type == QpType::ud ? marked.source_qpn : qp.attributes.dest_qpn;
  const wire::Draft* cnp =
      burst_.frame(endpoint, no_copies, wire::Route(path),
                   {.opcode = wire::op::cnp, .dest_qpn = sender}, cnp_reserved_bytes);
  if (cnp == nullptr) return;  // The next marked frame tries again.
  cnp->data[cnp->bth_offset + 1] = 0;
  cnp->data[cnp->bth_offset + 4] = becn;
  std::memset(cnp->payload(), 0, cnp_reserved_bytes);
  ++endpoint.counters.cnps_sent;
  // A responder does not know the round trip, so for Read responses this end minds it.
  const Duration round_trip =
      marked.info().is_response() ? Dcqcn::long_round_trip(path_of(endpoint)) : Duration{};
  endpoint.next_cnp_at_ = burst_.now + std::max(Dcqcn::cnp_interval, round_trip);
}

PathFacts Engine::path_of(const Endpoint& endpoint) const {
  return {burst_.line_rate(endpoint), endpoint.requester_.least_round_trip()};
}

// Returns what to report. A QP in RTR already sends Read responses, so it can be slowed down too.
[[gnu::cold, gnu::noinline]] Refusal Engine::take_cnp(Endpoint& endpoint, bool is_from_peer) {
  const qp::QueuePair& qp = endpoint.qp;
  ++endpoint.counters.cnps;
  if (qp.state() == QpState::error) return {Reason::qp_in_error};
  if (!qp.can_receive()) return {.reason = Reason::qp_not_ready, .field = name(qp.state())};
  if (!is_from_peer) return {Reason::wrong_peer};
  if (tuning().controls_congestion()) endpoint.throttle.on_cnp(burst_.now, path_of(endpoint));
  return {Reason::cnp_received};
}

}  // namespace uroce::transport
