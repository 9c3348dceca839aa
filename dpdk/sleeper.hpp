// Lets an idle lcore sleep until a frame, a doorbell, another thread or a deadline wakes it.
// The lcore calls announce(), looks for work once more, and then sleep() or stay_awake().
#pragma once

#include <atomic>

#include "common/fd.hpp"
#include "common/ids.hpp"

namespace uroce::dpdk {

class Sleeper {
 public:
  Sleeper();

  // Each new event on `fd` ends a sleep. Nothing is read from it.
  void watch(int fd);
  bool try_to_watch(int fd);
  void forget(int fd);

  void announce() {
    asleep_.store(true, std::memory_order_relaxed);
    std::atomic_thread_fence(std::memory_order_seq_cst);
  }
  void stay_awake() { asleep_.store(false, std::memory_order_relaxed); }
  // It may return early. `now` must have been read since the last sleep.
  void sleep(Time now, Time until);

  // From any thread, after it has queued work. It makes a system call only if the lcore sleeps.
  void wake();

 private:
  Fd epoll_;
  Fd event_;
  Fd timer_;
  Time timer_set_for_ = never;
  alignas(64) std::atomic<bool> asleep_ = false;
};

}  // namespace uroce::dpdk
