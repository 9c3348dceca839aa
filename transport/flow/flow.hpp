// Keeps the parts of a requester's flow control in step: its window and that window's size, its
// pacer, its timers, and its repairs. None of them knows of frames or queues.
#pragma once

#include "qp/queue_pair.hpp"
#include "transport/flow/pacer.hpp"
#include "transport/flow/probe_timer.hpp"
#include "transport/flow/recovery.hpp"
#include "transport/flow/repair.hpp"
#include "transport/flow/repeats.hpp"
#include "transport/flow/window_size.hpp"

namespace uroce::transport {

class Flow {
 public:
  Flow(const qp::QueuePair& qp, WindowShare& share, size_t most_awaited)
      : is_static_(qp.is_static),
        window(most_awaited),
        pacer(share, window, size_),
        recovery(qp.attributes) {}
  Flow(const Flow&) = delete;

  bool is_selective(const Tuning& tuning) const { return tuning.is_selective() && !is_static_; }

  void start(Psn first);
  // What it has measured was of another path.
  void leave_peer();
  // Forgets the packets under way, once their work is gone. `work` is the next to be taken.
  void abandon(uint64_t work);

  // Whether the QP's own window has room for a request of this many PSNs.
  bool has_room(uint64_t packets, const Tuning& tuning) const {
    // After an RNR NAK one packet finds out whether the peer is ready, not a whole window.
    const uint32_t most = recovery.has_met_rnr() ? 1 : size_.packets(tuning);
    return window.in_flight() == 0 || window.in_flight() + packets <= most;
  }
  // An RC turn has sent packets. They do not put off the timeout of those before them.
  void await_answers(bool was_idle, Time now, const Tuning& tuning) {
    if (was_idle || recovery.deadline() == never) restart_timers(now, tuning);
    pacer.start_timer(now, tuning);
    round_trip_.on_sent(window.next(), now);
  }
  // `packet` lies within the oldest unacknowledged work, or is its `work_end`.
  void acknowledge_before(Sequence packet, Sequence work_end, Time now, const Tuning& tuning) {
    if (const auto sample = round_trip_.on_acknowledged(packet, now)) on_sample(*sample, tuning);
    size_.on_acknowledged(packet - window.acked());
    window.acknowledge_before(packet, work_end);
    pacer.recount();
    recovery.on_progress();
    probes_.on_progress();
    repair.on_progress(packet);
    restart_timers(now, tuning);
  }

  void on_sent_again(uint32_t packets) { repeats_.on_sent(packets, window); }
  // A second answer to a packet shows that the peer is still at work on the QP's repeats. That puts
  // off the timeout, but renews no retry.
  void on_stale_answer(Time now, const Tuning& tuning);

  // Each of these answers a loss that has cost a retry, or has followed one with no progress.
  void on_request_lost(Time now, const Tuning& tuning);
  // `count` of the packets before `end` are responses that are missing.
  void on_responses_lost(Sequence end, uint64_t count, Time now, const Tuning& tuning);
  void on_timeout(bool is_congested, Time now, const Tuning& tuning);
  // Where CNPs have told of a queue, even one loss is taken for its overflow. Among many senders,
  // each has a window that is too small to lose a burst.
  void on_loss_in_congestion(const Tuning& tuning) { count_toward_burst(no_packet, tuning); }
  // The peer has NAKed the same packet again. Returns true if it is sent once more.
  bool on_repair_lost();
  // `missing_until` ends the responses that are known to be lost, if any are.
  void probe(std::optional<Sequence> missing_until);
  bool is_probe_due(Time now) const { return probes_.deadline() <= now; }
  // The whole of a repair has left.
  void on_repair_sent(Time now, const Tuning& tuning);
  void go_back();

  // Zero at first: a few samples may all have met a peer that was off its core.
  Duration least_round_trip() const {
    return round_trip_.samples() >= LongLink{}.samples ? round_trip_.least() : Duration{};
  }
  Time deadline() const {
    return std::min({recovery.deadline(), pacer.deadline(), probes_.deadline()});
  }

  void check_invariants() const {
    window.check_invariants();
    pacer.check_invariants();
    invariant(repair.end() <= window.next(), "only packets that are in flight are repaired");
  }

 private:
  const bool is_static_;
  WindowSize size_;

 public:
  SendWindow window;
  Pacer pacer;
  Recovery recovery;
  Repair repair;

 private:
  void restart_timers(Time now, const Tuning& tuning) {
    const bool awaits_answer = window.in_flight() != 0;
    recovery.restart_timer(awaits_answer, now, tuning);
    pacer.restart_timer(now, tuning);
    awaits_answer ? probes_.restart(round_trip_.usual(), now, tuning) : probes_.stop();
  }
  void on_sample(const RoundTrip::Sample& sample, const Tuning& tuning) {
    probes_.on_round_trip();
    if (!sample.is_of_repair)
      size_.on_round_trip(window.in_flight(), sample.time, round_trip_, tuning);
  }
  void on_loss(uint64_t packets, Time now, const Tuning& tuning);
  void count_toward_burst(uint64_t packets, const Tuning& tuning);
  void begin_repair(Repair::Kind kind, Sequence end, Time now, const Tuning& tuning);

  RoundTrip round_trip_;
  ProbeTimer probes_;
  Repeats repeats_;
  // The losses among the packets before `counted_until_`, which were in flight together.
  Sequence counted_until_ = 0;
  uint32_t losses_to_burst_ = 0;
  bool times_repair_ = false;
};

}  // namespace uroce::transport
