// Has each QP's NIC find the path to its peer, and brings up the links that need no CM. It checks
// each path, and that a search fails only for a cause.
#pragma once

#include "tests/sim/scenario.hpp"

namespace uroce::sim {

class Pathfinder {
 public:
  // Starts every search.
  explicit Pathfinder(Scenario& scenario);

  bool is_done() const { return searching_ == 0; }

  uint64_t harm = 0;  // ARP and ND frames that may have been lost or delayed.
  uint64_t failures = 0;

 private:
  void on_result(Side& side, int error, const wire::Path& path);

  size_t searching_ = 0;
};

}  // namespace uroce::sim
