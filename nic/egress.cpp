#include "nic/egress.hpp"

#include <utility>

#include "transport/wire/icrc.hpp"

namespace uroce::nic {

using wire::Reach;

namespace {

Frame frame_of(const transport::Frame& made, const Pool& pool) {
  Frame frame = pool.frame_at(made.draft.data, made.draft.length);
  frame.icrc = made.icrc;
  return frame;
}

Refusal too_long(const PortState& port, size_t ip_bytes) {
  return {.reason = Reason::exceeds_link_mtu,
          .expected = port.link_mtu,
          .actual = ip_bytes,
          .field = "outgoing"};
}

}  // namespace

bool Egress::has_room(Reach reach) const {
  return (reach == Reach::local || tx_ring_.room() != 0) &&
         (reach == Reach::wire || loop_ring_.room() != 0);
}

[[gnu::flatten]] uint8_t* Egress::take_buffer(const transport::QpContext& sender, Reach reach,
                                              size_t payload_bytes) {
  if (!stock_.has_spare() || !has_room(reach)) [[unlikely]] {
    if (!std::exchange(state_.paused, true)) ++state_.counters.tx_pauses;
    return nullptr;
  }
  if (reach != Reach::local) {
    if (is_paced_ && !admission_.admits(sender.qp.owner, payload_bytes)) [[unlikely]]
      return nullptr;
    tx_ring_.reserve();
  }
  if (reach != Reach::wire) loop_ring_.reserve();
  return stock_.take();
}

void Egress::unreserve(Reach reach) {
  if (reach != Reach::local) tx_ring_.unreserve();
  if (reach != Reach::wire) loop_ring_.unreserve();
}

void Egress::discard(const transport::Frame& frame) {
  unreserve(frame.reach);
  stock_.put_back(frame.draft.data);
}

[[gnu::flatten]] void Egress::send(std::span<const transport::Frame> frames) {
  const Pool& pool = state_.worker.pool;
  const bool needs_care = is_paced_ || state_.worker.is_watched();
  for (const transport::Frame& frame : frames) {
    const wire::Draft& draft = frame.draft;
    // The kernel would drop a frame that is too long, and count it as sent.
    if (draft.ip().size() > state_.port.link_mtu || state_.port.disabled) [[unlikely]] {
      refuse(frame);
      continue;
    }
    unreserve(frame.reach);
    if (needs_care) [[unlikely]] {
      send_with_care(frame);
    } else {
      enqueue(frame_of(frame, pool), frame.reach);
    }
  }
}

// A timed link needs the frame's label, to tell whose frame it drops.
[[gnu::noinline]] void Egress::send_with_care(const transport::Frame& frame) {
  const wire::Draft& draft = frame.draft;
  const qp::QueuePair& qp = frame.sender->qp;
  Frame made = frame_of(frame, state_.worker.pool);
  if (is_paced_ && frame.reach != Reach::local) {
    admission_.settle(qp.owner, draft.length - draft.payload_offset - wire::icrc_bytes,
                      draft.length);
    made.on_run_link = admission_.is_on_run_link(qp.owner);
  }
  if (!state_.worker.is_watched() && !admission_.crosses_timed_link(qp.owner))
    return enqueue(made, frame.reach);
  const Party party{qp.owner, qp.qpn, state_.backplane.device};
  send_watched(made, {Direction::tx, party, &qp.attributes, frame.reach});
}

[[gnu::cold, gnu::noinline]] void Egress::refuse(const transport::Frame& frame) {
  const wire::Draft& draft = frame.draft;
  const Refusal refusal = state_.port.disabled ? Refusal{Reason::device_down}
                                               : too_long(state_.port, draft.ip().size());
  Incident incident = frame.sender->incident(refusal, PacketId{draft.opcode(), draft.psn()});
  incident.outgoing = true;
  report(incident);
  discard(frame);
}

void Egress::send_for_agent(const AgentFrame& frame) {
  // A program that ends has a DREQ for each of its connections. The rest is asked for again.
  const size_t most_waiting = frame.is_for_cm ? 65'536 : 256;
  if (state_.port.disabled)
    return report({.refusal = {Reason::device_down}, .owner = frame.owner, .outgoing = true});
  // The answer to a long ping fits no buffer, and would hold up all that follow.
  if (frame.bytes.size() > limits::frame_bytes) {
    const Refusal refusal = too_long(state_.port, frame.bytes.size() - wire::ethernet_bytes);
    return report({.refusal = refusal, .owner = frame.owner, .outgoing = true});
  }
  if (waiting_.empty() && send_copy(frame)) return;
  if (waiting_.size() >= most_waiting) return state_.reporter.report_full("transmit", frame.owner);
  try {
    waiting_.push_back(frame);
  } catch (const std::bad_alloc&) {
    state_.reporter.report_full("transmit", frame.owner);
  }
}

void Egress::send_waiting() {
  while (!waiting_.empty() && send_copy(waiting_.front())) waiting_.pop_front();
}

bool Egress::send_copy(const AgentFrame& frame) {
  Frame copy = has_room(frame.reach) ? state_.worker.pool.copy(frame.bytes) : Frame{};
  if (copy.buffer == nullptr) return false;
  if (frame.reach != Reach::local && !admission_.admits_for_agent(frame.owner, copy.length)) {
    state_.worker.pool.free(copy);
    return false;
  }
  copy.on_run_link = admission_.is_on_run_link(frame.owner);
  if (state_.worker.is_watched() || admission_.crosses_timed_link(frame.owner)) {
    const Party party{frame.owner, gsi_qpn, state_.backplane.device};
    send_watched(copy, {Direction::tx, party, nullptr, frame.reach});
  } else {
    enqueue(copy, frame.reach);
  }
  return true;
}

[[gnu::noinline]] void Egress::send_watched(Frame frame, const Crossing& crossing) {
  Worker& worker = state_.worker;
  Label& label = frame.label;
  label.sender = crossing.party;
  label.has_sender = true;
  wire::Packet packet;
  const Objection parsed = wire::parse(frame.bytes(), packet);
  if (!parsed && wire_is_socket_ && crossing.reach != Reach::local) {
    store_be16(frame.writable(packet.ip_payload()).data(), wire::roce_port);
    if (frame.icrc == Icrc::for_rxe) {
      wire::seal_as_rxe_flush(frame.writable(packet.ip));
    } else {
      frame.icrc = Icrc::missing;
    }
  }
  const bool passes =
      parsed || worker.faults.lets_pass(frame, packet, crossing, state_.now,
                                        [this](const Incident& met) { report(met); });
  std::optional<Incident> verdict;
  if (label.order == Label::Order::fail_qp)
    verdict = fail_qp(engine_, *engine_.find(crossing.party.qpn), label.fault(), packet.id());
  if (crossing.reach != Reach::local)
    worker.show_departure(frame, wire_is_internal_, verdict ? &*verdict : nullptr);
  if (!passes) return;
  if (!label.has_order()) return enqueue(frame, crossing.reach);

  // A frame that stays in this process is shown as it comes in, so a lost one must not overtake
  // those before it.
  const bool stays_inside =
      crossing.reach == Reach::local || (crossing.reach == Reach::wire && wire_is_internal_);
  if (!stays_inside || worker.observers.empty()) return worker.pool.free(frame);
  label.order = Label::Order::stay_lost;
  frame.looped = crossing.reach == Reach::local;
  (frame.looped ? loop_ring_ : tx_ring_).push(frame);
}

void Egress::release_held() {
  state_.worker.faults.release(state_.backplane.device, Direction::tx, state_.now,
                               [this](const Frame& frame, Reach reach) {
                                 const bool fits = has_room(reach);
                                 if (fits) enqueue(frame, reach);
                                 return fits;
                               });
}

// There is room for it.
void Egress::enqueue(const Frame& frame, Reach reach) {
  if (reach == Reach::wire) {
    tx_ring_.push(frame);
    return;
  }
  ++state_.counters.looped_frames;
  state_.counters.looped_bytes += frame.length;
  Frame& looped = loop_ring_.push(frame);
  if (reach == Reach::both) [[unlikely]] {
    const Frame outgoing = state_.worker.pool.copy(looped);
    if (outgoing.buffer != nullptr) {
      tx_ring_.push(outgoing);
    } else {
      state_.reporter.report_full("transmit");
    }
  }
  looped.looped = true;
}

}  // namespace uroce::nic
