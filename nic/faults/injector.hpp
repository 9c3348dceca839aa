// Applies scripted faults to the frames that cross one thread's wires, and keeps those that they
// delay. What only a QP can do is left in the frame's label, as an order.
#pragma once

#include "nic/faults/held_frames.hpp"
#include "transport/engine.hpp"

namespace uroce::nic {

class FaultInjector {
 public:
  using Report = std::function<void(const Incident&)>;

  FaultInjector(Pool& pool, FaultMatcher::SpareDraws draws)
      : pool_(pool), matcher_(draws), held_(pool, draws) {}

  bool empty() const { return matcher_.empty(); }
  void set(const FaultRules& rules) { matcher_.set(rules); }
  // Frees what is kept for QPs that have gone.
  void sweep(const std::function<bool(unsigned device, Qpn)>& exists) { matcher_.sweep(exists); }

  // `packet` is the frame, parsed. Returns false if it has kept the frame, to release it later.
  bool lets_pass(Frame& frame, const wire::Packet& packet, const Crossing& crossing, Time now,
                 const Report& report);
  // Of the frames that it keeps, for any device.
  Time next_release() const { return held_.next_release(); }
  Time next_release(unsigned device) const { return held_.next_release(device); }
  void release(unsigned device, Direction direction, Time now, const HeldFrames::Release& take) {
    held_.release(device, direction, now, take);
  }

 private:
  Pool& pool_;
  FaultMatcher matcher_;
  HeldFrames held_;
};

// Carries out the fault fail-qp. Returns the incident that it has reported, if the QP still worked.
std::optional<Incident> fail_qp(transport::Engine& engine, transport::Endpoint& endpoint,
                                const Refusal& fault, std::optional<PacketId> packet);

}  // namespace uroce::nic
