#include "transport/congestion/throttle.hpp"

namespace uroce::transport {

static_assert(sizeof(Throttle) <= 80, "every QP has one");

std::optional<double> Throttle::rate(Time now) const {
  Throttle later = *this;
  later.control().on_time(now);
  return later.allowed_rate();
}

std::optional<double> Throttle::allowed_rate() const {
  const std::optional<double> controlled = control().rate();
  if (limit_ == 0) return controlled;
  return std::min<double>(controlled.value_or(limit_), limit_);
}

void Throttle::set_limit(float limit) {
  limit_ = limit;
  is_on_ |= limit != 0;
}

void Throttle::on_cnp(Time now, const PathFacts& path) {
  control().on_cnp(now, path);
  is_on_ = true;
}

// Only lateness earns a burst. A QP that was idle, or waited for its window, starts afresh.
[[gnu::noinline]] void Throttle::charge(Time now, size_t frame_bytes) {
  control().on_sent(now, frame_bytes);
  const std::optional<double> allowed = allowed_rate();
  if (!allowed) {
    if (!is_awaited_) reset();  // Otherwise the turn that it waits for does this.
    return;
  }
  const std::chrono::duration<double> gap(static_cast<double>(frame_bytes) * 8 / *allowed);
  const Time sent_at = std::max(next_at_, is_catching_up_ ? now - most_lateness : now);
  next_at_ = sent_at + std::min(std::chrono::round<Duration>(gap), longest_wait);
}

// What is left of a wait shrinks as the rate rises.
[[gnu::noinline]] void Throttle::begin_turn(Time now) {
  const double before = allowed_rate().value_or(0);
  control().on_time(now);
  const std::optional<double> allowed = allowed_rate();
  if (!allowed) return reset();
  if (holds_back(now))
    next_at_ = now + std::chrono::round<Duration>((next_at_ - now) * (before / *allowed));
}

bool Throttle::end_turn(Time now, bool has_more) {
  is_awaited_ = has_more && holds_back(now);
  is_catching_up_ = is_awaited_ || (is_catching_up_ && has_more);
  return is_awaited_;
}

}  // namespace uroce::transport
