// How the switch and its links behave, and what each of its queues has seen.
#pragma once

#include "common/ids.hpp"

namespace uroce::nic {

// Of each device's link to the switch, each way.
struct LinkSettings {
  uint64_t rate = 0;  // In bits a second. 0 is no limit.
  Duration delay{};

  bool operator==(const LinkSettings&) const = default;
};

// The chance of a mark rises from 0 at a depth of `min` bytes to `probability` at `max`, and is 1
// beyond.
struct EcnSettings {
  uint64_t min = 20 << 10;
  uint64_t max = 200 << 10;
  double probability = 0.2;
};

struct SwitchSettings {
  LinkSettings link{};
  uint64_t buffer = 256 << 10;  // Bytes, of each output.
  bool lossless = true;         // A full output pauses its senders. Otherwise it drops.
  EcnSettings ecn{};
};

// Of the output toward one device.
struct QueueCounters {
  uint64_t depth = 0;  // These two are bytes.
  uint64_t peak_depth = 0;
  uint64_t marks = 0;
  uint64_t pauses = 0;
  uint64_t drops = 0;
};

}  // namespace uroce::nic
