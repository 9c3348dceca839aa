#include "emulator/daemon/runs.hpp"

#include <algorithm>

namespace uroce::emulator {

uint32_t Runs::begin(Fd pidfd, uid_t uid, DeviceSet view) {
  last_use_ = current_time();
  if (!pidfd) return 0;
  if (std::cmp_greater_equal(
          std::ranges::count(runs_, uid, [](auto& entry) { return entry.second.uid; }),
          Server::connections_per_user)) {
    throw std::runtime_error("this user has " + std::to_string(Server::connections_per_user) +
                             " runs already, which is the limit");
  }
  const Descriptors::Lease lease = descriptors_.take(uid, 1);
  const uint32_t number = ++latest_;
  runs_.try_emplace(number, loop_, std::move(pidfd), uid, view, lease, [this, number, view] {
    last_use_ = current_time();
    const auto ended = runs_.extract(number);
    ended_(number, view);
  });
  return number;
}

DeviceSet Runs::devices(DeviceSet standing) const {
  DeviceSet seen = 0;
  for (const auto& [number, run] : runs_) seen |= run.view != 0 ? run.view : standing;
  return seen;
}

void Runs::stop_when_idle(const std::function<bool()>& in_use,
                          const std::function<Duration()>& linger) {
  if (!empty() || in_use()) last_use_ = current_time();
  if (current_time() - last_use_ > linger()) return loop_.stop();
  timer_.after(std::chrono::milliseconds(250), [=, this] { stop_when_idle(in_use, linger); });
}

}  // namespace uroce::emulator
