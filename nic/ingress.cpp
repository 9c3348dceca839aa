#include "nic/ingress.hpp"

#include "nic/screening.hpp"

namespace uroce::nic {
namespace {

wire::Reach origin_of(const Frame& frame) {
  return frame.looped ? wire::Reach::local : wire::Reach::wire;
}

}  // namespace

[[gnu::noinline]] void Ingress::accept_all(std::span<Frame> frames) {
  // A port that ignores ICRCs must count every frame.
  const bool trains_allowed = state_.port.icrc != IcrcPolicy::ignore;
  // A frame with an order has no view, and so ends a train.
  const auto views = std::span(views_).first(frames.size());
  bool all_trusted = true;
  for (size_t i = 0; i < frames.size(); ++i) {
    views[i] = frames[i].label.has_order() ? Bytes() : frames[i].bytes();
    all_trusted &= frames[i].is_trusted();
  }
  for (size_t next = 0; next < frames.size();) {
    in_hand_ = next;
    transport::Endpoint* const taker = accept(frames[next++]);
    if (taker == nullptr || !trains_allowed) continue;
    in_train_ = true;
    const size_t followers =
        engine_.receive_train(packet_, *taker, views.subspan(next), all_trusted);
    in_train_ = false;
    if (followers != 0) state_.worker.stock.spend(frames.subspan(next, followers));
    next += followers;
  }
}

// Returns the frame's QP, if that would take a train of such frames.
[[gnu::flatten, gnu::noinline]] transport::Endpoint* Ingress::accept(Frame& frame) {
  packet_ = wire::blank_packet;
  const Objection parsed = wire::parse(frame.bytes(), packet_);
  if (steering_.sends_away(frame, packet_, parsed)) return nullptr;
  state_.worker.stock.spend(frame);
  if (frame.label.has_order()) [[unlikely]] {
    obey(frame, parsed);
    return nullptr;
  }
  return passes_screening(frame, parsed) ? engine_.receive(packet_, origin_of(frame)) : nullptr;
}

[[gnu::cold, gnu::noinline]] void Ingress::obey(const Frame& frame, const Objection& parsed) {
  const Refusal fault = frame.label.fault();
  if (frame.label.order == Label::Order::fail_qp) {
    fail_qp(engine_, *engine_.find(packet_.dest_qpn), fault, packet_.id());
  } else if (frame.label.order == Label::Order::refuse && passes_screening(frame, parsed)) {
    engine_.receive(packet_, origin_of(frame), &fault);
  }
}

bool Ingress::passes_screening(const Frame& frame, const Objection& parsed) {
  return nic::passes_screening(frame, packet_, parsed, state_.port, crc_,
                               [this](const Refusal& refusal) { refuse(refusal); });
}

[[gnu::cold, gnu::noinline]] void Ingress::refuse(const Refusal& refusal) {
  if (describe(refusal.reason).volume == Volume::counted)
    return state_.reporter.count(refusal.reason);
  transport::Endpoint* endpoint = packet_.has_bth ? engine_.find(packet_.dest_qpn) : nullptr;
  engine_.report(screening_incident(refusal, packet_, endpoint, slips_, state_.now));
}

Crossing Ingress::crossing_of(const wire::Packet& packet) const {
  Crossing crossing{Direction::rx, {.qpn = packet.dest_qpn, .device = state_.backplane.device}};
  if (const auto* endpoint = packet.has_bth ? engine_.find(packet.dest_qpn) : nullptr) {
    crossing.party.owner = endpoint->qp.owner;
    crossing.attributes = &endpoint->qp.attributes;
  }
  return crossing;
}

// A frame meets the faults on the thread that knows whose it is, so it is steered first. Returns
// those that are still here.
[[gnu::noinline]] std::span<Frame> Ingress::past_faults(std::span<Frame> frames) {
  const FaultInjector::Report report = [this](const Incident& met) { state_.reporter.report(met); };
  size_t kept = 0;
  for (Frame& frame : frames) {
    wire::Packet packet;
    const Objection parsed = wire::parse(frame.bytes(), packet);
    if (steering_.sends_away(frame, packet, parsed)) continue;
    frame.steered = true;
    if (parsed ||
        state_.worker.faults.lets_pass(frame, packet, crossing_of(packet), state_.now, report))
      frames[kept++] = frame;
  }
  return frames.first(kept);
}

// A frame's verdict is the first incident that it causes.
[[gnu::noinline]] void Ingress::accept_observed(std::span<Frame> frames) {
  if (state_.worker.observers.empty()) return accept_all(frames);
  std::array<std::optional<Incident>, max_burst> verdicts;
  state_.reporter.witness = [this, &verdicts](const Incident& incident) {
    std::optional<Incident>& verdict =
        verdicts[in_hand_ + (in_train_ ? engine_.train_length() : 0)];
    if (!verdict && !incident.is_of_kept_packet) verdict = incident;
  };
  accept_all(frames);
  state_.reporter.witness = nullptr;
  for (size_t i = 0; i < frames.size(); ++i) {
    wire::Packet packet;
    wire::parse(frames[i].bytes(), packet);
    state_.worker.show_arrival(frames[i], crossing_of(packet).party,
                               verdicts[i] ? &*verdicts[i] : nullptr);
  }
}

size_t Ingress::release_held() {
  std::array<Frame, max_burst> due;
  size_t count = 0;
  state_.worker.faults.release(state_.backplane.device, Direction::rx, state_.now,
                               [&](const Frame& frame, wire::Reach) {
                                 const bool fits = count < due.size();
                                 if (fits) due[count++] = frame;
                                 return fits;
                               });
  accept_observed(std::span(due).first(count));
  return count;
}

}  // namespace uroce::nic
