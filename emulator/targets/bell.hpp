// Lets the control thread wait for something that an lcore does to a static QP.
#pragma once

#include <atomic>
#include <list>
#include <optional>

#include "common/fd.hpp"
#include "emulator/runtime/event_loop.hpp"

namespace uroce::emulator {

class Bell {
 public:
  // Returns true if it is over, as it must be when `is_last`. It does not throw.
  using Attempt = std::function<bool(bool is_last)>;

  explicit Bell(EventLoop& loop) : loop_(loop), timer_(loop) {}

  // For any thread. It makes a system call only if someone waits.
  void ring();
  // Makes the attempt now, after each ring, and a last time after `patience`.
  void wait(Duration patience, Attempt attempt);

 private:
  struct Wait {
    Time deadline;
    Attempt attempt;
  };

  void listen();
  void make_attempts();

  EventLoop& loop_;
  Timer timer_;
  Fd event_;  // Made for the first wait.
  std::optional<Waiter> waiter_;
  std::atomic<bool> is_awaited_ = false;
  std::list<Wait> waits_;
};

}  // namespace uroce::emulator
