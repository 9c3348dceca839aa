#include "nic/timetable.hpp"

namespace uroce::nic {
namespace {

// A byte takes this many nanoseconds at one bit a second.
constexpr uint64_t byte_nanoseconds = 8'000'000'000;

}  // namespace

Duration LinkClock::time_for(uint64_t bytes) const {
  if (rate_ == 0) return {};
  return Duration(static_cast<int64_t>(static_cast<double>(bytes) * byte_nanoseconds /
                                       static_cast<double>(rate_)));
}

Time LinkClock::send(Time earliest, uint64_t bytes) {
  stay_busy_until(earliest);
  if (rate_ == 0) return free_at_;
  const uint64_t work = bytes * byte_nanoseconds + remainder_;
  remainder_ = work % rate_;
  return free_at_ += Duration(work / rate_);
}

void Timetable::restart(uint64_t rate) {
  const std::lock_guard lock(mutex_);
  rate_ = rate;
  clock_ = LinkClock(rate);
}

Time Timetable::book(Time now, uint64_t bytes) {
  if (rate() == 0) return now;
  const std::lock_guard lock(mutex_);
  const Time start = std::max(now, clock_.free_at());
  clock_.send(now, bytes);
  return start;
}

void Timetable::stay_busy_until(Time time) {
  const std::lock_guard lock(mutex_);
  clock_.stay_busy_until(time);
}

}  // namespace uroce::nic
