#include "transport/flow/flow.hpp"

namespace uroce::transport {

void Flow::start(Psn first) {
  window.start(first);
  repair = {};
  probes_ = {};
  repeats_ = {};
  counted_until_ = 0;
  leave_peer();
  recovery.on_progress();
}

void Flow::leave_peer() {
  size_ = {};
  round_trip_ = {};
  pacer.release();
}

void Flow::abandon(uint64_t work) {
  window.abandon(work);
  pacer.stop();
  recovery.stop();
  repair.cancel();
  probes_.stop();
}

void Flow::on_stale_answer(Time now, const Tuning& tuning) {
  if (is_selective(tuning) && repeats_.take_answer(window)) recovery.put_off_timeout(now, tuning);
}

void Flow::on_request_lost(Time now, const Tuning& tuning) {
  const uint32_t run = is_selective(tuning) ? repair.run_for(window.acked()) : 0;
  on_loss(std::max(run, 1U), now, tuning);
  if (run == 0) return go_back();
  begin_repair(Repair::Kind::requests, window.acked() + run, now, tuning);
}

void Flow::on_responses_lost(Sequence end, uint64_t count, Time now, const Tuning& tuning) {
  on_loss(count, now, tuning);
  if (!is_selective(tuning)) return go_back();
  begin_repair(Repair::Kind::responses, end, now, tuning);
}

void Flow::on_loss(uint64_t packets, Time now, const Tuning& tuning) {
  if (is_selective(tuning)) probes_.on_loss(now, tuning);
  round_trip_.guess(now);
  count_toward_burst(packets, tuning);
}

// A queue that overflows loses many packets of one window. A bad cable loses one here and there,
// and sending less would not help.
void Flow::count_toward_burst(uint64_t packets, const Tuning& tuning) {
  if (window.acked() >= counted_until_) {
    counted_until_ = window.sent();
    losses_to_burst_ = static_cast<uint32_t>(std::max<uint64_t>(window.in_flight() / 6, 8));
  }
  if (losses_to_burst_ == 0) return;  // It has backed off for these packets already.
  losses_to_burst_ -= static_cast<uint32_t>(std::min<uint64_t>(packets, losses_to_burst_));
  if (losses_to_burst_ == 0 && tuning.controls_congestion()) size_.halve(tuning);
}

void Flow::begin_repair(Repair::Kind kind, Sequence end, Time now, const Tuning& tuning) {
  repair.start(kind, end, window);
  round_trip_.distrust(window.sent());
  times_repair_ = true;
  if (!recovery.has_retried()) recovery.restart_timer(window.in_flight() != 0, now, tuning);
  recovery.on_retry();
  probes_.stop();
}

void Flow::on_timeout(bool is_congested, Time now, const Tuning& tuning) {
  if (is_selective(tuning)) probes_.on_loss(now, tuning);
  probes_.on_timeout(is_congested);
  if (tuning.controls_congestion() && !recovery.has_timed_out()) size_.start_again(tuning);
  recovery.on_timeout();
  go_back();
}

bool Flow::on_repair_lost() {
  if (!repair.repeat(window)) return false;
  round_trip_.distrust(window.sent());
  times_repair_ = true;
  probes_.stop();
  return true;
}

void Flow::probe(std::optional<Sequence> missing_until) {
  repair.start(missing_until ? Repair::Kind::responses : Repair::Kind::probe,
               missing_until.value_or(window.acked() + 1), window);
  round_trip_.distrust(window.sent());
  times_repair_ = false;
  probes_.on_probe();
  probes_.stop();
}

void Flow::on_repair_sent(Time now, const Tuning& tuning) {
  if (times_repair_) round_trip_.on_repair(window.acked() + 1, now);
  probes_.restart(round_trip_.usual(), now, tuning);
}

void Flow::go_back() {
  window.go_back();
  pacer.release();
  recovery.on_going_back();
  repair.cancel();
  round_trip_.distrust(window.sent());
  probes_.stop();
}

}  // namespace uroce::transport
