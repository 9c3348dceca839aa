// A pipeline's way out. It lends the transport buffers while there is room, takes each frame past
// the faults and observers, and puts it in the TX ring or in the ring that loops back.
#pragma once

#include <deque>

#include "nic/admission.hpp"
#include "nic/frame_ring.hpp"
#include "nic/pipeline_state.hpp"

namespace uroce::nic {

// A frame that the agent made.
struct AgentFrame {
  std::vector<uint8_t> bytes;
  wire::Reach reach = wire::Reach::wire;
  Owner owner{};
  bool is_for_cm = false;
};

class Egress final : public transport::Outlet {
 public:
  Egress(PipelineState& state, transport::Engine& engine, FrameRing& tx_ring, FrameRing& loop_ring,
         Wire& wire)
      : state_(state),
        engine_(engine),
        stock_(state.worker.stock),
        tx_ring_(tx_ring),
        loop_ring_(loop_ring),
        wire_is_internal_(wire.is_internal()),
        wire_is_socket_(wire.is_socket()),
        admission_(state, wire.uplinks()) {}

  // Starts a pass.
  void begin() {
    is_paced_ = admission_.is_on();
    if (has_waiting()) [[unlikely]]
      send_waiting();
  }

  // In this pass, a frame may have to wait for its time on a link.
  bool is_paced() const { return is_paced_; }
  // The frame waits if there is no room. Past a limit, it is counted as dropped.
  void send_for_agent(const AgentFrame& frame);
  bool has_waiting() const { return !waiting_.empty(); }
  // Sends those that a fault has delayed for long enough.
  void release_held();

  uint8_t* take_buffer(const transport::QpContext& sender, wire::Reach reach,
                       size_t payload_bytes) override;
  void send(std::span<const transport::Frame> frames) override;
  void discard(const transport::Frame& frame) override;
  void report(const Incident& incident) override { state_.reporter.report(incident); }
  bool wants_icrc(wire::Reach reach) const override {
    return reach != wire::Reach::local && !wire_is_internal_ && !wire_is_socket_;
  }
  uint64_t line_rate(const transport::QpContext& sender) const override {
    return admission_.line_rate(sender.qp.owner);
  }

 private:
  void send_waiting();
  void send_with_care(const transport::Frame& frame);
  bool has_room(wire::Reach reach) const;
  bool send_copy(const AgentFrame& frame);
  void unreserve(wire::Reach reach);
  void refuse(const transport::Frame& frame);
  void send_watched(Frame frame, const Crossing& crossing);
  void enqueue(const Frame& frame, wire::Reach reach);

  PipelineState& state_;
  transport::Engine& engine_;
  Stock& stock_;
  FrameRing& tx_ring_;
  FrameRing& loop_ring_;
  const bool wire_is_internal_;
  const bool wire_is_socket_;
  Admission admission_;
  bool is_paced_ = admission_.is_on();
  std::deque<AgentFrame> waiting_;
};

}  // namespace uroce::nic
