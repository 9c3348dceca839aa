// Trains: frames that follow one another to a QP, with the same headers up to the PSN. What those
// headers decide is decided once, by the first.
#include "transport/engine.hpp"
#include "transport/wire/icrc.hpp"

namespace uroce::transport {

// The responder's code is compiled into each instance. There the compiler knows the opcode, and
// drops the checks that it settles, provided that `packet`'s address reaches no other function.
template <int KnownOpcode>
[[gnu::flatten, gnu::noinline]] size_t Engine::follow(const wire::Packet& first, Endpoint& endpoint,
                                                      std::span<const Bytes> frames, bool trusted) {
  wire::Packet packet = first;
  if (KnownOpcode != any_opcode) packet.opcode = static_cast<uint8_t>(KnownOpcode);
  train_length_ = 0;
  for (const Bytes frame : frames) {
    if (endpoint.qp.state() == QpState::error || !wire::is_follower(frame, packet)) [[unlikely]]
      break;
    wire::parse_follower(frame, packet);
    if (!trusted && wire::compute_icrc(packet.ip, tuning().crc) != packet.icrc()) [[unlikely]] {
      break;
    }
    ++train_length_;
    if (KnownOpcode == any_opcode && packet.info().is_response()) {
      endpoint.requester_.on_response(packet, burst_);
    } else {
      endpoint.responder_.on_request(packet, burst_);
    }
  }
  const size_t taken = train_length_;
  endpoint.counters.rx_packets += taken;
  endpoint.counters.rx_bytes += taken * packet.payload.size();
  return taken;
}

size_t Engine::receive_train(const wire::Packet& first, Endpoint& endpoint,
                             std::span<const Bytes> frames, bool trusted) {
  namespace op = wire::op;
  if (frames.empty() || !wire::is_follower(frames.front(), first)) return 0;
  switch (first.opcode) {
    case op::write_only: return follow<op::write_only>(first, endpoint, frames, trusted);
    case op::read_request: return follow<op::read_request>(first, endpoint, frames, trusted);
    case op::compare_swap: return follow<op::compare_swap>(first, endpoint, frames, trusted);
    case op::fetch_add: return follow<op::fetch_add>(first, endpoint, frames, trusted);
    default: return follow<any_opcode>(first, endpoint, frames, trusted);
  }
}

}  // namespace uroce::transport
