// An observer of all NICs. It checks that it is shown each frame once, with the right verdict.
#pragma once

#include "tests/sim/script.hpp"

namespace uroce::sim {

class Auditor final : public nic::FrameObserver {
 public:
  Auditor(Scenario& scenario, const Script& script) : scenario_(scenario), script_(script) {}

  void on_frame(const nic::FrameEvent& event) override;
  // Once no frame is under way.
  void check_end();

  uint64_t shown = 0;

 private:
  void check_verdict(const nic::FrameEvent& event, bool is_dropped);

  Scenario& scenario_;
  const Script& script_;
  uint64_t arrivals_ = 0;
  uint64_t departures_ = 0;  // Those that no fault dropped. A duplicated frame is shown as one.
  uint64_t drops_ = 0;
};

}  // namespace uroce::sim
