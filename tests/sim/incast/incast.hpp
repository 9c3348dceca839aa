// Many senders to one receiver, as whole NICs on the switch, under the fake clock.
#pragma once

#include <vector>

#include "nic/switch_settings.hpp"
#include "transport/tuning.hpp"

namespace uroce::incast {

struct Options {
  unsigned senders = 16;
  nic::SwitchSettings fabric{};
  transport::CongestionMode congestion = transport::CongestionMode::dcqcn;
  bool reads = false;  // The receiver reads from each sender. Otherwise each sender writes.
  uint32_t mtu = limits::mtu;
  Duration stagger{};   // From one sender's start to the next one's.
  Duration lateness{};  // The machine wakes up to this late, as a real one does.
  Duration duration{};
  Duration interval{};  // Of the samples.
  uint64_t seed = 1;
};

// What has happened in one interval.
struct Sample {
  Time end;
  std::vector<uint64_t> bytes;  // The payload from each sender that has reached memory.
  nic::QueueCounters queue;     // Toward the receiver. Its depth is the mean.
};

// Throws std::runtime_error if a work request fails, or a wrong byte lands.
std::vector<Sample> simulate(const Options& options);

}  // namespace uroce::incast
