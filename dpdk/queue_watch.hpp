// Has an lcore's Sleeper watch the descriptor that becomes readable when a queue has frames.
#pragma once

#include "dpdk/port.hpp"

namespace uroce::dpdk {

class QueueWatch {
 public:
  // `fd` is -1 if the driver gave none.
  explicit QueueWatch(int fd) : fd_(fd), can_wake_(fd >= 0) {}

  bool can_wake() const { return can_wake_; }

  // Starting to watch also reports what has come meanwhile. If the kernel has no memory for that,
  // the lcore naps instead, and tries again.
  Queue::Waking begin_sleep(Sleeper& sleeper) {
    sleeping_ = true;
    if (watcher_ == nullptr && fd_ >= 0) {
      can_wake_ = sleeper.try_to_watch(fd_);
      if (can_wake_) watcher_ = &sleeper;
    }
    return can_wake_ ? Queue::Waking::by_itself : Queue::Waking::never;
  }
  void end_sleep() { sleeping_ = false; }
  // The descriptor leads to another socket now, and the old one is closed.
  void start_anew() { watcher_ = nullptr; }

  // The kernel tells a socket's watcher of each frame that has left. In a long burst, that costs
  // more than not watching until the next sleep.
  void before_sending(size_t frames) {
    constexpr size_t long_burst = 32;
    if (frames >= long_burst && watcher_ != nullptr && !sleeping_)
      std::exchange(watcher_, nullptr)->forget(fd_);
  }

 private:
  int fd_;
  bool can_wake_;
  bool sleeping_ = false;
  Sleeper* watcher_ = nullptr;
};

}  // namespace uroce::dpdk
