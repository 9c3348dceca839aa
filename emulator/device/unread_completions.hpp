// Waits, for a bounded time, until a program has polled what a QP has completed with success.
#pragma once

#include <map>

#include "emulator/host/nic_host.hpp"

namespace uroce::emulator {

class UnreadCompletions {
 public:
  // Well within the CM's time-wait, whose event must come later.
  static constexpr Duration longest_wait = std::chrono::milliseconds(500);

  UnreadCompletions(EventLoop& loop, NicHost& host) : host_(host), timer_(loop) {}

  // Calls `done` once the QP's CQs have no such entry, the QP has gone, or the time is up.
  void await(Qpn qpn, Callback done) { look({qpn, current_time(), std::move(done)}); }

 private:
  struct Wait {
    Qpn qpn;
    Time since;
    Callback done;
  };

  void look(const Wait& wait);
  void look_again_later(Wait wait);
  void set_timer();

  NicHost& host_;
  Timer timer_;
  std::multimap<Time, Wait> paused_;
};

}  // namespace uroce::emulator
