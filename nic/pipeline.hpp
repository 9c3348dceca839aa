// One thread's share of a NIC: some of its QPs, a wire, and the stages that join them. A pass
// takes frames and the time in, and lets frames out.
#pragma once

#include "nic/egress.hpp"
#include "nic/ingress.hpp"
#include "nic/transmitter.hpp"

namespace uroce::nic {

class Pipeline {
 public:
  struct Setup {
    Backplane& backplane;
    unsigned index;
    Worker& worker;
    Wire* wire;        // Null if it sends through another pipeline.
    Wire& first_wire;  // The device's wires are all of its kind.
    std::shared_ptr<transport::PeerWindows> windows;
    const transport::Tuning& tuning;
  };
  // The frames that waited to come in at some moment.
  struct Backlog {
    uint64_t looped;
    uint64_t read;
    uint64_t emptied;
  };

  explicit Pipeline(const Setup& setup);
  Pipeline(const Pipeline&) = delete;

  // Returns true if it did something, or the next pass will.
  bool pass(Time now);
  // When the next pass is due, if nothing comes.
  Time deadline() const {
    return std::min({engine_.tuning().time_scale.on_host(engine_.deadline()),
                     state_.worker.faults.next_release(), state_.admits_at});
  }
  // Something waits for room, which nothing will announce.
  bool is_held_up() const {
    return state_.paused || !transmitter_.ring().empty() ||
           (egress_.has_waiting() && !waits_for_link());
  }
  // Something waits for its time on a link, which the deadline covers.
  bool waits_for_link() const { return state_.admits_at != never; }
  // Another thread has left work for it.
  bool has_mail() const;
  Backlog backlog() const { return {loop_ring_.pushed(), frames_read_, times_emptied_}; }
  bool has_taken(const Backlog& backlog) const;

  // The rest is for between passes.
  unsigned device() const { return state_.backplane.device; }
  transport::Engine& engine() { return engine_; }
  const PortCounters& counters() const { return state_.counters; }
  const ReasonCounts& reasons() const { return state_.reporter.counts(); }
  void set_port(const PortState& port);
  // Until then, frames wait on the wire.
  void start_receiving() { receiving_ = true; }
  void send(const AgentFrame& frame) { egress_.send_for_agent(frame); }

 private:
  size_t receive();
  size_t receive_from_wire();
  size_t receive_looped();

  PipelineState state_;
  FrameRing loop_ring_{256};
  Transmitter transmitter_;
  Egress egress_;
  transport::Engine engine_;
  Ingress ingress_;
  std::array<Frame, max_burst> arrived_;
  uint64_t frames_read_ = 0;
  uint64_t times_emptied_ = 0;  // Of the wire.
  bool receiving_ = false;
};

}  // namespace uroce::nic
