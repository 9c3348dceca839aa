#include "emulator/runtime/descriptors.hpp"

#include <sys/resource.h>

#include <filesystem>

namespace uroce::emulator {
namespace {

size_t unused_descriptors() {
  constexpr size_t briefly_open = 16;
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  const size_t used =
      briefly_open + std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {});
  return limit.rlim_cur - std::min<size_t>(used, limit.rlim_cur);
}

}  // namespace

Descriptors::Descriptors(std::function<void(const Incident&)> report)
    : report_(std::move(report)), free_(unused_descriptors()) {}

void Descriptors::count_own() { free_ = unused_descriptors(); }

Descriptors::Lease Descriptors::take(uint32_t uid, size_t count, size_t grace) {
  size_t& held = held_[uid];
  const size_t quota = (free_ + held) / 4 * 3;
  if (held + count > quota + grace || count > free_) {
    report_({.refusal = {Reason::quota_reached, quota, 0, 0,
                         "of the daemon's descriptors (see its `ulimit -Hn`) for one user"},
             .owner = {uid}});
    throw std::system_error(EMFILE, std::generic_category());
  }
  held += count;
  free_ -= count;
  return {this, [this, &held, count](void*) {
            held -= count;
            free_ += count;
          }};
}

}  // namespace uroce::emulator
