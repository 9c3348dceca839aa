#include "emulator/daemon/runs.hpp"

#include <algorithm>

namespace uroce::emulator {

uint32_t Runs::begin(Fd pidfd, const Terms& terms) {
  last_use_ = current_time();
  if (!pidfd) return 0;
  if (std::cmp_greater_equal(
          std::ranges::count(runs_, terms.uid, [](auto& entry) { return entry.second.terms.uid; }),
          Server::connections_per_user)) {
    throw std::runtime_error("this user has " + std::to_string(Server::connections_per_user) +
                             " runs already, which is the limit");
  }
  const Descriptors::Lease lease = descriptors_.take(terms.uid, 1);
  const uint32_t number = ++latest_;
  runs_.try_emplace(number, loop_, std::move(pidfd), terms, lease, [this, number] {
    last_use_ = current_time();
    const auto ended = runs_.extract(number);
    ended_(number, ended.mapped().terms);
  });
  return number;
}

const Runs::Terms* Runs::find(uint32_t run) const {
  const auto found = runs_.find(run);
  return found != runs_.end() ? &found->second.terms : nullptr;
}

std::vector<DeviceSet> Runs::views() const {
  std::vector<DeviceSet> views;
  views.reserve(runs_.size());
  for (const auto& [number, run] : runs_) views.push_back(run.terms.view);
  return views;
}

std::map<uint32_t, Runs::Terms> Runs::with_links() const {
  std::map<uint32_t, Terms> found;
  for (const auto& [number, run] : runs_) {
    if (run.terms.link) found.emplace(number, run.terms);
  }
  return found;
}

void Runs::stop_when_idle(const std::function<bool()>& in_use,
                          const std::function<Duration()>& linger) {
  if (!empty() || in_use()) last_use_ = current_time();
  if (current_time() - last_use_ > linger()) return loop_.stop();
  timer_.after(std::chrono::milliseconds(250), [=, this] { stop_when_idle(in_use, linger); });
}

}  // namespace uroce::emulator
