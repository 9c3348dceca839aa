// Keeps a requester's send window, pacer and recovery in step, by the rules of go-back-N. None of
// the three knows of frames or queues.
#pragma once

#include "transport/flow/pacer.hpp"
#include "transport/flow/recovery.hpp"

namespace uroce::transport {

class Flow {
 public:
  Flow(const qp::Attributes& attributes, WindowShare& share, size_t most_awaited)
      : window(most_awaited), pacer(share, window), recovery(attributes) {}
  Flow(const Flow&) = delete;

  void start(Psn first) {
    window.start(first);
    pacer.release();
    recovery.on_progress();
  }
  // Forgets the packets under way, once their work is gone. `work` is the next to be taken.
  void abandon(uint64_t work) {
    window.abandon(work);
    pacer.stop();
    recovery.stop();
  }

  // Whether the QP's own window has room for a request of this many PSNs.
  bool has_room(uint64_t packets, const Tuning& tuning) const {
    // After an RNR NAK one packet finds out whether the peer is ready, not a whole window.
    const uint32_t most = recovery.has_met_rnr() ? 1 : tuning.qp_window;
    return window.in_flight() == 0 || window.in_flight() + packets <= most;
  }
  // An RC turn has sent packets. They do not put off the timeout of those before them.
  void await_answers(bool was_idle, Time now, const Tuning& tuning) {
    if (was_idle || recovery.deadline() == never) restart_timers(now, tuning);
    pacer.start_timer(now, tuning);
  }
  // `packet` lies within the oldest unacknowledged work, or is its `work_end`.
  void acknowledge_before(Sequence packet, Sequence work_end, Time now, const Tuning& tuning) {
    window.acknowledge_before(packet, work_end);
    pacer.recount();
    recovery.on_progress();
    restart_timers(now, tuning);
  }
  void go_back() {
    window.go_back();
    pacer.release();
    recovery.on_going_back();
  }

  Time deadline() const { return std::min(recovery.deadline(), pacer.deadline()); }

  void check_invariants(const Tuning& tuning) const {
    window.check_invariants(tuning.qp_window);
    pacer.check_invariants();
  }

  SendWindow window;
  Pacer pacer;
  Recovery recovery;

 private:
  void restart_timers(Time now, const Tuning& tuning) {
    recovery.restart_timer(window.in_flight() != 0, now, tuning);
    pacer.restart_timer(now, tuning);
  }
};

}  // namespace uroce::transport
