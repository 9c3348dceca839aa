#include "transport/tuning.hpp"

#include <stdexcept>
#include <string>

namespace uroce::transport {
namespace {

// The time plus a wait must not overflow.
constexpr Duration longest_wait = std::chrono::hours(24 * 365);

void require_within(const char* field, int64_t value, int64_t least, int64_t most,
                    const char* unit) {
  if (value >= least && value <= most) return;
  throw std::invalid_argument(std::string(field) + " is " + std::to_string(value) + " " + unit +
                              ", and must be from " + std::to_string(least) + " to " +
                              std::to_string(most));
}

void require_wait(const char* field, Duration wait) {
  require_within(field, wait.count(), 0, longest_wait.count(), "ns");
}

}  // namespace

const Tuning& Tuning::checked() const {
  require_within("qp_window", qp_window, 1, limits::window_scale * limits::qp_window, "packets");
  require_within("peer_window", peer_window, 1, limits::window_scale * limits::peer_window,
                 "packets");
  require_wait("least_ack_timeout", least_ack_timeout);
  require_wait("share_lifetime", share_lifetime);
  require_wait("loss_memory", loss_memory);
  require_within("least_probe_wait", least_probe_wait.count(), 1, longest_wait.count() >> 10, "ns");
  require_wait("longest_event_delay", longest_event_delay);
  require_within("time_scale", time_scale.factor, 1, limits::time_scale, "times");
  if (crc.of_short == nullptr || crc.of_long == nullptr) {
    throw std::invalid_argument("crc is empty, and must be one of wire::crc_ways()");
  }
  return *this;
}

}  // namespace uroce::transport
