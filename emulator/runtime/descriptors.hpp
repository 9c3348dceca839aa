// Shares the daemon's file descriptors among users, so that none can take them all.
#pragma once

#include <functional>
#include <map>
#include <memory>

#include "common/refusal.hpp"

namespace uroce::emulator {

class Descriptors {
 public:
  // Gives its descriptors back when it is dropped.
  using Lease = std::shared_ptr<void>;

  // What is open by now, or by count_own(), is the daemon's own.
  explicit Descriptors(std::function<void(const Incident&)> report);
  // Before the first lease.
  void count_own();

  // A user may hold three quarters of what the others leave. Past that, it reports the refusal
  // and throws EMFILE.
  Lease take(uint32_t uid, size_t count) { return take(uid, count, 0); }
  // A connection may go a little further, so that a user at the quota can still ask why.
  Lease take_for_connection(uint32_t uid, size_t count) { return take(uid, count, 8 * count); }

 private:
  Lease take(uint32_t uid, size_t count, size_t grace);

  std::function<void(const Incident&)> report_;
  size_t free_;
  std::map<uint32_t, size_t> held_;
};

}  // namespace uroce::emulator
