// Counts what a run goes through, to show that the seeds reach the hard cases.
#pragma once

#include "tests/sim/script.hpp"
#include "tests/sim/world.hpp"

namespace uroce::sim {

class Tally {
 public:
  // Only some of a pipeline's incidents come here, so the counts that they give are low.
  void on_incident(const Incident& incident);
  void on_request(const Side& sender, const wire::Packet& request);
  void add_to(Totals& totals, Scenario& scenario, const Script& script) const;

  uint64_t work_requests = 0;
  uint64_t frames = 0;
  uint64_t harmed_frames = 0;
  uint64_t rnr_naks = 0;
  uint64_t cm_messages = 0;
  uint64_t arp_frames = 0;
  uint64_t nd_frames = 0;

 private:
  void add_recovery(Totals& totals, Scenario& scenario) const;

  uint64_t probes_ = 0;
  uint64_t repeated_repairs_ = 0;
  uint64_t beyond_usual_window_ = 0;
};

}  // namespace uroce::sim
