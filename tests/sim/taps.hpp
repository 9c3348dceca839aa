// Captures a run at both ends of the network and in its middle, for `uroce explain` to judge. The
// NICs are correct, so it must report what the network did to them and accuse neither.
#pragma once

#include <set>

#include "tests/sim/scenario.hpp"
#include "tests/sim/world.hpp"

namespace uroce::sim {

class Taps {
 public:
  // Unless `folder` is empty, each capture is also written there.
  explicit Taps(std::string folder) : folder_(std::move(folder)) {}

  // Before a run.
  void attach(Network& network, const Scenario& scenario);
  // After it. Throws std::logic_error for a false finding.
  void judge(uint64_t seed, Totals& totals) const;

 private:
  std::string folder_;
  std::vector<Passage> passages_;
  Duration latency_{};
  std::set<Reason> true_findings_;
};

}  // namespace uroce::sim
