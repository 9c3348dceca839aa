// The commands started by `uroce run`. Each lasts as long as its process, and a daemon that was
// started on demand lasts a little longer than the last of them.
#pragma once

#include "emulator/server/server.hpp"

namespace uroce::emulator {

class Runs {
 public:
  // `ended` is called with the number and view of each run that ends.
  using Ended = std::function<void(uint32_t, DeviceSet)>;
  Runs(EventLoop& loop, Descriptors& descriptors, Ended ended)
      : loop_(loop), descriptors_(descriptors), ended_(std::move(ended)), timer_(loop) {}

  // Returns the run's number, or 0 if there is no pidfd to watch. A view of 0 means the standing
  // devices.
  uint32_t begin(Fd pidfd, uid_t uid, DeviceSet view);
  // Those that any run sees.
  DeviceSet devices(DeviceSet standing) const;
  bool empty() const { return runs_.empty(); }

  // Stops the loop once there has been no run, and `in_use` has been false, for `linger()`.
  void stop_when_idle(const std::function<bool()>& in_use, const std::function<Duration()>& linger);

 private:
  struct Run {
    Run(EventLoop& loop, Fd pidfd, uid_t user, DeviceSet seen, Descriptors::Lease share,
        Callback ended)
        : uid(user),
          view(seen),
          lease(std::move(share)),
          process(loop, std::move(pidfd), std::move(ended)) {}

    uid_t uid;
    DeviceSet view;
    Descriptors::Lease lease;
    ProcessWatch process;
  };

  EventLoop& loop_;
  Descriptors& descriptors_;
  Ended ended_;
  std::map<uint32_t, Run> runs_;
  uint32_t latest_ = 0;
  Time last_use_ = current_time();
  Timer timer_;
};

}  // namespace uroce::emulator
