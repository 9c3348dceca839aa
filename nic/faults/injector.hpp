// Applies scripted faults to the frames that cross one thread's wires, and keeps those that they
// delay. What only a QP can do is left in the frame's label, as an order.
#pragma once

#include "nic/faults/matcher.hpp"
#include "nic/pool.hpp"
#include "transport/engine.hpp"

namespace uroce::nic {

// Where a frame meets the faults.
struct Crossing {
  Direction direction;
  Party party;
  const qp::Attributes* attributes = nullptr;  // Null if the party has no QP, as the CM has none.
  wire::Reach reach = wire::Reach::wire;       // Of a frame that goes out.
};

class FaultInjector {
 public:
  using Report = std::function<void(const Incident&)>;
  // Takes a frame whose delay has ended, or returns false if it has no room for it yet.
  using Release = std::function<bool(const Frame&, wire::Reach)>;

  FaultInjector(Pool& pool, FaultMatcher::SpareDraws draws) : pool_(pool), matcher_(draws) {}

  bool empty() const { return matcher_.empty(); }
  void set(const FaultRules& rules);
  // Frees what is kept for QPs that have gone.
  void sweep(const std::function<bool(unsigned device, Qpn)>& exists) { matcher_.sweep(exists); }

  // `packet` is the frame, parsed. Returns false if it has kept the frame, to release it later.
  bool lets_pass(Frame& frame, const wire::Packet& packet, const Crossing& crossing, Time now,
                 const Report& report);
  // Of the frames that it keeps, for any device.
  Time next_release() const { return next_release_; }
  Time next_release(unsigned device) const;
  void release(unsigned device, Direction direction, Time now, const Release& take);

 private:
  struct Held {
    Frame frame;
    Crossing crossing;
    Time until;
    bool awaits_next = false;  // It follows the next frame of its QP.
  };
  static constexpr size_t max_held = 1024;

  bool hold(const Held& held, Time now, const Report& report);
  void let_overtaken_go(const Crossing& crossing, Time now);

  Pool& pool_;
  FaultMatcher matcher_;
  std::vector<Held> held_;
  Time next_release_ = never;
};

// Carries out the fault fail-qp. Returns the incident that it has reported, if the QP still worked.
std::optional<Incident> fail_qp(transport::Engine& engine, transport::Endpoint& endpoint,
                                const Refusal& fault, std::optional<PacketId> packet);

}  // namespace uroce::nic
