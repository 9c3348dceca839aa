// Runs one seed: real engines, a fake clock and a bad network, checked against the model.
#pragma once

#include <cstdint>

namespace uroce::sim {

// What the runs went through, to show that they reach the hard cases.
struct Totals {
  uint64_t work_requests = 0;
  uint64_t failed_qps = 0;
  uint64_t frames = 0;
  uint64_t harmed_frames = 0;
  uint64_t retransmitted = 0;
  uint64_t rnr_naks = 0;
  uint64_t cm_messages = 0;
};

// Throws std::logic_error if the transport breaks a promise. With `trace` it prints every step.
void simulate(uint64_t seed, bool trace, Totals& totals);

}  // namespace uroce::sim
