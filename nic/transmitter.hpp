// A pipeline's TX ring, and its emptying onto the wire. Frames wait while the wire is full, and are
// dropped only if it stays so.
#pragma once

#include "nic/frame_ring.hpp"
#include "nic/pipeline_state.hpp"

namespace uroce::nic {

class Transmitter {
 public:
  // The switch has queues of its own, and its many devices share the pool.
  Transmitter(PipelineState& state, bool wire_is_internal)
      : state_(state),
        ring_(wire_is_internal ? max_burst : 512),
        batch_(max_burst * (state.wire != nullptr ? state.wire->bursts_at_once() : 1)) {}

  FrameRing& ring() { return ring_; }
  const FrameRing& ring() const { return ring_; }
  // Returns how many frames left.
  size_t transmit();

 private:
  void take_lane(size_t number);
  bool link_is_down() const;
  size_t push_out(std::span<const Frame> frames);
  bool drop_refused();
  void drop_all();

  PipelineState& state_;
  FrameRing ring_;
  const size_t batch_;
  Time stuck_since_ = never;
  size_t turn_ = 0;  // The pipeline whose frames go first into a ring that was full.
};

}  // namespace uroce::nic
