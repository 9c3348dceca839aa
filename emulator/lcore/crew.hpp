// What the lcores and the control thread share: the queues of tasks, and the means to wake each.
#pragma once

#include <sys/eventfd.h>

#include <deque>
#include <functional>

#include "dpdk/sleeper.hpp"
#include "nic/backplane.hpp"

namespace uroce::emulator {

class Lcore;
class WorkSource;

// `work` runs on the lcore between two passes. The task then goes back to the control thread,
// which runs `done` and frees it.
struct Task {
  std::function<void(Lcore&)> work;
  std::function<void()> done{};
  const WorkSource* client = nullptr;  // What this one has posted so far comes first.
};

// Wakes the control thread, with one system call however many lcores ring before it looks.
class ControlBell {
 public:
  int fd() const { return event_.get(); }
  void ring() {
    if (!rung_.exchange(true)) eventfd_write(event_.get(), 1);
  }
  // Call this before emptying the queues.
  void answer() {
    eventfd_t count = 0;
    eventfd_read(event_.get(), &count);
    rung_.exchange(false);
  }

 private:
  Fd event_{eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "cannot create an eventfd"};
  std::atomic<bool> rung_ = false;
};

struct Crew {
  static constexpr size_t max_tasks = 256;

  struct Member {
    dpdk::Sleeper sleeper;
    nic::Queue<Task*, max_tasks> tasks;
    nic::Queue<Task*, max_tasks> finished;
  };

  Crew(unsigned lcores, bool never_sleeps) : busy_poll(never_sleeps), members(lcores) {}

  const bool busy_poll;
  std::deque<Member> members;
  ControlBell control;
  std::atomic<bool> running = true;
};

}  // namespace uroce::emulator
