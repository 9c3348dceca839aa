#include "emulator/targets/bell.hpp"

#include <sys/eventfd.h>

namespace uroce::emulator {

// Both sides exchange the flag, so either the ringer finds it set, or the attempt finds the news.
void Bell::ring() {
  if (is_awaited_.exchange(false)) eventfd_write(event_.get(), 1);
}

void Bell::wait(Duration patience, Attempt attempt) {
  if (!waiter_) {
    event_ = Fd(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "cannot create an eventfd");
    waiter_.emplace(loop_, event_.get());
    listen();
  }
  waits_.push_back({current_time() + patience, std::move(attempt)});
  make_attempts();
}

void Bell::listen() {
  waiter_->when_readable([this] {
    eventfd_t rings = 0;
    eventfd_read(event_.get(), &rings);
    listen();
    make_attempts();
  });
}

void Bell::make_attempts() {
  if (waits_.empty()) return;
  is_awaited_.exchange(true);
  const Time now = current_time();
  waits_.remove_if([&](const Wait& wait) { return wait.attempt(wait.deadline <= now); });
  Time next = never;
  for (const Wait& wait : waits_) next = std::min(next, wait.deadline);
  timer_.at(next, [this] { make_attempts(); });
}

}  // namespace uroce::emulator
