// A copy of what the lcores know, for the control thread to report.
#pragma once

#include "emulator/lcore/lcores.hpp"

namespace uroce::emulator {

struct QpSnapshot {
  unsigned lcore;
  Qpn qpn;
  QpType type;
  QpState state;
  Owner owner;
  qp::Attributes attributes;
  Ip peer;  // Unspecified if it has none, or takes any.
  Psn expected_psn;
  Psn next_psn;
  uint32_t msn;
  std::optional<Cause> cause;
  transport::Counters counters;
};

struct LcoreSnapshot {
  PortCounters port;
  ReasonCounts reasons;
  transport::Counters totals;
  std::vector<QpSnapshot> qps;
};

struct Snapshot {
  std::vector<LcoreSnapshot> lcores;

  // Those of every lcore, by number.
  std::vector<QpSnapshot> qps() const;
};

void take_snapshot(Lcores& lcores, const std::function<void(const Snapshot&)>& done);

}  // namespace uroce::emulator
