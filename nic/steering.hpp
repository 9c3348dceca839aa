// Sends a received frame on to the thread that it is for: ARP and QP 1 to the agent, and a QP's
// frames to its pipeline, since RSS cannot see the QP number.
#pragma once

#include "nic/pipeline_state.hpp"

namespace uroce::nic {

class Steering {
 public:
  Steering(PipelineState& state, bool wire_is_internal)
      : state_(state), is_alone_(state.mailbox.lanes.empty()), waits_for_cm_(wire_is_internal) {}

  // `parsed` is what wire::parse() said of `packet`. Returns true if the frame has gone.
  bool sends_away(Frame& frame, const wire::Packet& packet, const Objection& parsed) {
    const bool stays = frame.steered || (is_alone_ && !parsed && packet.dest_qpn != gsi_qpn);
    return !stays && steer(frame, packet, parsed);
  }
  // Frames wait on the wire while another pipeline is behind, rather than being dropped here.
  // Those of the switch also wait for the CM. Where a stranger can flood it, that would stop QPs.
  bool has_room() const {
    return (is_alone_ || lanes_have_room()) &&
           (!waits_for_cm_ || state_.mailbox.for_cm.write_available() >= 2 * max_burst);
  }

 private:
  bool steer(Frame& frame, const wire::Packet& packet, const Objection& parsed);
  bool lanes_have_room() const;
  void to_pipeline(unsigned pipeline, const Frame& frame);
  template <class AgentsQueue>
  void to_agent(AgentsQueue& queue, const Frame& frame, const char* name);

  PipelineState& state_;
  const bool is_alone_;
  const bool waits_for_cm_;
};

}  // namespace uroce::nic
