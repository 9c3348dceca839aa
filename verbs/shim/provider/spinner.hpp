// Decides when a thread that keeps finding its CQs empty gives up its CPU.
//
// A yield is cheap among threads that also yield, and lets the awaited peer or the daemon run. On
// a free core it is a wasted system call, and beside a thread that computes it loses a whole time
// slice. Only a yield shows which of these holds, so each one sets the terms for the next.
#pragma once

#include <algorithm>
#include <bit>
#include <chrono>
#include <cstdint>

namespace uroce::shim::provider {

// One for each thread. `Scheduler` has now(), on a clock that all processes share, and yield(),
// which tells whether another thread has taken the CPU since the last one.
template <class Scheduler>
class Spinner {
 public:
  constexpr explicit Spinner(Scheduler scheduler = {}) : scheduler_(scheduler) {}

  void found_work() {
    ++finds_;
    polls_ = 0;
    looked_at_ = 0;
  }

  void found_empty(const void* cq) {
    ++polls_;
    // A thread with many CQs is idle only once it has come round to the same one. The mark moves
    // ever more seldom, so that it ends up in a round of any length (Brent's cycle search).
    if (cq != mark_) {
      if (std::has_single_bit(polls_)) mark_ = cq;
    } else if (polls_ - looked_at_ >= interval_) {
      look();
    }
  }

 private:
  using Time = std::chrono::nanoseconds;

  static constexpr uint32_t shortest_interval = 16, longest_interval = 1 << 16;
  // A thread that takes longer than this for each poll has other work between them.
  static constexpr Time slowest_poll = std::chrono::microseconds(2);
  // About the least that the kernel gives a thread which does not yield.
  static constexpr Time slice = std::chrono::milliseconds(1);
  static constexpr Time longest_loss = std::chrono::seconds(1);
  // One lost slice can be chance. Another within so many yields makes the thread wary.
  static constexpr uint32_t yields_to_forget = 16;
  static constexpr uint32_t wary_chances = 3, few_finds = 8;

  // The first look of a wait only notes the time, so shorter waits never read the clock.
  [[gnu::noinline]] void look() {
    const Time now = scheduler_.now();
    const auto polls = static_cast<int64_t>(polls_ - looked_at_);
    const bool only_polled = looked_at_ != 0 && now - last_look_ <= polls * slowest_poll;
    looked_at_ = polls_;
    last_look_ = now;
    if (!only_polled) {
      spinning_since_ = now;
    } else if (now >= wary_until_ || chances_ == 0) {
      give_way(now);
    } else if (now - spinning_since_ >= 2 * slice) {
      spinning_since_ = now;
      judge_spinning();
    }
  }

  void give_way(Time start) {
    const bool is_shared = scheduler_.yield();
    const Time end = spinning_since_ = last_look_ = scheduler_.now();
    interval_ =
        std::clamp(is_shared ? interval_ / 8 : interval_ * 2, shortest_interval, longest_interval);
    if (is_shared && end - start >= slice) {
      if (recent_loss_ > 0 && start >= wary_until_) become_wary(end, end - start);
      recent_loss_ = yields_to_forget;
    } else if (recent_loss_ > 0) {
      --recent_loss_;
    }
  }

  // Wariness lasts long enough to make the loss a small share. Wary threads look to one another
  // like threads that compute, so it ends on a round number of the clock, when they all try again.
  void become_wary(Time now, Time loss) {
    const Time period(
        std::bit_ceil(static_cast<uint64_t>(32 * std::min(loss, longest_loss).count())));
    wary_until_ = now - now % period + period;
    chances_ = wary_chances;
    finds_ = 0;
  }

  // A wary thread has spun for long. If only a few finds came between such stalls, it waits for a
  // thread that is seldom running, and spinning is no better than yielding. No finds say nothing:
  // its work may not be in a CQ.
  void judge_spinning() {
    if (finds_ > 0) chances_ = finds_ > few_finds ? wary_chances : chances_ - 1;
    finds_ = 0;
  }

  Scheduler scheduler_;
  uint64_t polls_ = 0;  // Empty ones in a row.
  const void* mark_ = nullptr;
  uint32_t interval_ = shortest_interval;  // Polls between two looks at the clock.
  uint64_t looked_at_ = 0;                 // `polls_` at the last look, or 0.
  Time last_look_{};
  Time spinning_since_{};

  uint32_t recent_loss_ = 0;  // Yields until the last lost slice is forgotten.
  Time wary_until_{};         // Until then the thread does not yield, while it has chances left.
  uint32_t chances_ = 0;
  uint64_t finds_ = 0;  // Polls that were not empty, since spinning was last judged.
};

}  // namespace uroce::shim::provider
