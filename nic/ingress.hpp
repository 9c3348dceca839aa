// A pipeline's way in: steering, screening, and then the QP. Faults act on a burst before that
// path, and observers see the burst after it, so the path is the same with them and without.
#pragma once

#include "nic/steering.hpp"
#include "transport/wire/icrc_slips.hpp"

namespace uroce::nic {

class Ingress {
 public:
  Ingress(PipelineState& state, transport::Engine& engine, const wire::CrcWay& crc,
          bool wire_is_internal)
      : state_(state), engine_(engine), crc_(crc), steering_(state, wire_is_internal) {}

  bool has_room() const { return steering_.has_room(); }
  // At most max_burst frames. Each ends in a QP, in another thread's queue, or in a counter.
  void take(std::span<Frame> frames) {
    state_.worker.is_watched() ? accept_observed(past_faults(frames)) : accept_all(frames);
  }
  // Takes those that a fault has delayed for long enough, and returns how many.
  size_t release_held();

 private:
  std::span<Frame> past_faults(std::span<Frame> frames);
  void accept_observed(std::span<Frame> frames);
  void accept_all(std::span<Frame> frames);
  transport::Endpoint* accept(Frame& frame);
  void obey(const Frame& frame, const Objection& parsed);
  bool passes_screening(const Frame& frame, const Objection& parsed);
  void refuse(const Refusal& refusal);
  Crossing crossing_of(const wire::Packet& packet) const;

  PipelineState& state_;
  transport::Engine& engine_;
  const wire::CrcWay crc_;
  Steering steering_;
  wire::SlipFinder slips_;
  std::array<Bytes, max_burst> views_;
  wire::Packet packet_;  // The latest that was parsed, which a train follows.
  size_t in_hand_ = 0;   // Its place in the burst.
  bool in_train_ = false;
};

}  // namespace uroce::nic
