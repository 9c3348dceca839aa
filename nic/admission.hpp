// Lets a pipeline make frames only as fast as the port's rate and its link to the switch carry
// them. So no frame waits long once it is made, and no ACK timer runs out over a slow link.
#pragma once

#include "nic/pipeline_state.hpp"

namespace uroce::nic {

class Admission {
 public:
  // `uplinks` is null unless the device is on the switch.
  Admission(PipelineState& state, Uplinks* uplinks);

  // While this is false, every frame may go at once, and the rest need not be called.
  bool is_on() const { return is_always_on_ || !state_.worker.shaped_runs.empty(); }
  bool is_on_run_link(const Owner& owner) const;
  bool crosses_timed_link(const Owner& owner) const {
    return is_on_run_link(owner) || (uplinks_ != nullptr && uplinks_->is_timed);
  }
  // In bits a second, or 0 if nothing says.
  uint64_t line_rate(const Owner& owner) const;

  // Each takes the frame's time, or else tells the pipeline's state what it waits for.
  bool admits(const Owner& owner, size_t payload_bytes);
  bool admits_for_agent(const Owner& owner, size_t length);
  // A QP's frame is admitted before its length is known.
  void settle(const Owner& owner, size_t payload_bytes, size_t length);

 private:
  // This pipeline's use of a timetable. A frame that must wait books its time all the same, so that
  // the pipelines of a device take turns.
  struct Account {
    Timetable* timetable = nullptr;
    uint64_t rate = 0;
    int64_t booked = 0;  // Bytes that no frame has used yet.
    Time opens_at{};     // When what is booked may be made.
    uint32_t jumps = 0;  // The frames that have gone ahead of that booking.
  };

  Account& link_of(const Owner& owner) { return is_on_run_link(owner) ? run_link_ : link_; }
  bool is_open(Account& account, int64_t bytes, bool may_jump);
  void spend(Account& account, int64_t bytes) const;

  PipelineState& state_;
  Uplinks* const uplinks_;
  const bool is_always_on_;
  Account port_;
  Account link_;
  Account run_link_;
};

}  // namespace uroce::nic
