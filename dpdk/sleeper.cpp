#include "dpdk/sleeper.hpp"

#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/timerfd.h>

#include <algorithm>
#include <array>

namespace uroce::dpdk {

Sleeper::Sleeper()
    : epoll_(epoll_create1(EPOLL_CLOEXEC), "cannot create an epoll set"),
      event_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "cannot create an eventfd"),
      timer_(timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC), "cannot create a timer") {
  watch(event_.get());
  watch(timer_.get());
}

void Sleeper::watch(int fd) {
  if (!try_to_watch(fd)) throw_errno("cannot watch a wake-up");
}

bool Sleeper::try_to_watch(int fd) {
  epoll_event event{.events = EPOLLIN | EPOLLET, .data = {}};
  return epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, fd, &event) == 0;
}

void Sleeper::forget(int fd) { epoll_ctl(epoll_.get(), EPOLL_CTL_DEL, fd, nullptr); }

// A timeout would cost every sleep a kernel timer. Most sleeps end long before their deadline, and
// the next has the same or a later one, so one timer is left running.
void Sleeper::sleep(Time now, Time until) {
  using namespace std::chrono_literals;
  if (timer_set_for_ <= now) timer_set_for_ = never;
  if (until < timer_set_for_) {
    const Duration time = std::max<Duration>(until.time_since_epoch(), 1ns);  // Zero would stop it.
    const itimerspec setting{.it_interval = {}, .it_value = {time / 1s, (time % 1s).count()}};
    timerfd_settime(timer_.get(), TFD_TIMER_ABSTIME, &setting, nullptr);
    timer_set_for_ = until;
  }
  std::array<epoll_event, 16> events;
  epoll_wait(epoll_.get(), events.data(), events.size(), -1);
  stay_awake();
}

void Sleeper::wake() {
  std::atomic_thread_fence(std::memory_order_seq_cst);
  if (asleep_.load(std::memory_order_relaxed) && asleep_.exchange(false)) {
    eventfd_write(event_.get(), 1);
  }
}

}  // namespace uroce::dpdk
