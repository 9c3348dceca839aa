// The commands started by `uroce run`. Each lasts as long as its process, and a daemon that was
// started on demand lasts a little longer than the last of them.
#pragma once

#include "emulator/server/server.hpp"
#include "nic/switch_settings.hpp"

namespace uroce::emulator {

class Runs {
 public:
  // Whose a run is, and what it asked for.
  struct Terms {
    uid_t uid;
    pid_t pid;                                // As the run itself knows it.
    DeviceSet view;                           // 0 means the standing devices.
    bool is_a_shell = false;                  // It has called `uroce env`.
    std::optional<nic::LinkSettings> link{};  // With none, its frames use the daemon's own links.
  };

  // `ended` is called with the number and terms of each run that ends.
  using Ended = std::function<void(uint32_t, const Terms&)>;
  Runs(EventLoop& loop, Descriptors& descriptors, Ended ended)
      : loop_(loop), descriptors_(descriptors), ended_(std::move(ended)), timer_(loop) {}

  // Returns the run's number, or 0 if there is no pidfd to watch.
  uint32_t begin(Fd pidfd, const Terms& terms);
  // Null if it has ended.
  const Terms* find(uint32_t run) const;
  std::vector<DeviceSet> views() const;
  // Those that have links of their own, by number. All of them have the same.
  std::map<uint32_t, Terms> with_links() const;
  void set_link(uint32_t run, std::optional<nic::LinkSettings> link) {
    runs_.at(run).terms.link = link;
  }
  bool empty() const { return runs_.empty(); }

  // Stops the loop once there has been no run, and `in_use` has been false, for `linger()`.
  void stop_when_idle(const std::function<bool()>& in_use, const std::function<Duration()>& linger);

 private:
  struct Run {
    Run(EventLoop& loop, Fd pidfd, const Terms& asked, Descriptors::Lease share, Callback ended)
        : terms(asked),
          lease(std::move(share)),
          process(loop, std::move(pidfd), std::move(ended)) {}

    Terms terms;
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
