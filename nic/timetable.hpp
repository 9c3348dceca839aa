// The time that frames take at a link's rate, and the sharing of that time between threads.
#pragma once

#include <algorithm>
#include <atomic>
#include <mutex>

#include "common/ids.hpp"

namespace uroce::nic {

// What a frame of `length` bytes takes of an Ethernet link. It is padded to 60 bytes, and has a
// preamble, an FCS and a gap.
constexpr uint64_t bytes_on_link(uint64_t length) { return std::max<uint64_t>(length, 60) + 24; }

// Tells when a link that sends one thing after another is next free.
class LinkClock {
 public:
  // In bits a second. With 0, sending takes no time.
  explicit LinkClock(uint64_t rate = 0) : rate_(rate) {}

  Time free_at() const { return free_at_; }
  Duration time_for(uint64_t bytes) const;
  void stay_busy_until(Time time) { free_at_ = std::max(free_at_, time); }
  // Sends at most one frame's bytes, starting no sooner than `earliest`. Returns when they have
  // left.
  Time send(Time earliest, uint64_t bytes);

 private:
  uint64_t rate_;
  uint64_t remainder_ = 0;  // The part of a nanosecond that `free_at_` leaves out, times the rate.
  Time free_at_{};
};

// Hands out a link's time in the order in which it is asked for. Any thread may call it.
class Timetable {
 public:
  explicit Timetable(uint64_t rate = 0) : rate_(rate), clock_(rate) {}

  uint64_t rate() const { return rate_.load(std::memory_order_relaxed); }
  // It forgets what was booked.
  void restart(uint64_t rate);
  // Returns when those bytes may start.
  Time book(Time now, uint64_t bytes);
  void stay_busy_until(Time time);

  // What is behind the link takes no more for now, whatever the time.
  std::atomic<bool> is_closed = false;

 private:
  std::atomic<uint64_t> rate_;
  std::mutex mutex_;
  LinkClock clock_;
};

}  // namespace uroce::nic
