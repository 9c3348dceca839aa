#include "transport/flow/repair.hpp"

#include <algorithm>
#include <utility>

namespace uroce::transport {
namespace {

// Two neighbouring losses look just like a peer that goes back N, so it gets another chance.
constexpr uint8_t gaps_between_trials = 16;
constexpr uint32_t run_growth = 4;
constexpr uint32_t longest_run = 16;
constexpr uint8_t most_repeats = 3;

}  // namespace

uint32_t Repair::run_for(Sequence gap) {
  const bool follows_run = (kind_ == Kind::requests || kind_ == Kind::probe) && gap == end_;
  if (!follows_run) {
    run_ = gaps_to_go_back_ == 0 ? 1 : 0;
    if (gaps_to_go_back_ != 0) --gaps_to_go_back_;
  } else if (peer_keeps_ && run_ < longest_run) {
    run_ = std::max(run_, 1U) * run_growth;
  } else {
    if (!std::exchange(peer_keeps_, false)) gaps_to_go_back_ = gaps_between_trials;
    run_ = 0;
  }
  return run_;
}

void Repair::start(Kind kind, Sequence end, const SendWindow& window) {
  cancel();
  if (window.in_flight() == 0) return;  // It has gone back, and all is sent again anyway.
  kind_ = kind;
  next_ = window.acked();
  flight_end_ = window.next();
  end_ = std::min(end, flight_end_);
  wants_last_ = kind != Kind::responses && end_ < flight_end_;
}

bool Repair::repeat(const SendWindow& window) {
  if (kind_ == Kind::none || is_pending() || repeats_ == most_repeats) return false;
  start(Kind::requests, std::max(end_, window.acked() + 1), window);
  ++repeats_;
  return true;
}

void Repair::cancel() {
  kind_ = Kind::none;
  next_ = end_ = 0;
  wants_last_ = has_skipped_some_ = false;
}

void Repair::on_sent_before(Sequence end) {
  next_ = end;
  end_ = std::max(end_, end);
  asked_until_ = std::max(asked_until_, end);
}

void Repair::on_last(Sequence at) {
  wants_last_ = false;
  has_skipped_some_ = at > end_;
}

void Repair::follow(Sequence acked) {
  repeats_ = 0;
  next_ = std::max(next_, acked);
  // After a probe, the answer may be to the first try.
  if (acked > end_ && has_skipped_some_ && kind_ == Kind::requests) peer_keeps_ = true;
  if (acked > end_ || acked >= flight_end_) cancel();
}

}  // namespace uroce::transport
