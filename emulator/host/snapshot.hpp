// A copy of what the lcores know, for the control thread to report.
#pragma once

#include "emulator/host/nic_host.hpp"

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

struct PipelineSnapshot {
  nic::PortCounters port;
  nic::ReasonCounts reasons;
  transport::Counters totals;
  std::vector<QpSnapshot> qps{};
};

struct NicSnapshot {
  // Those of every pipeline, by number.
  std::vector<QpSnapshot> qps() const;
  // Of all the NIC's parts.
  nic::ReasonCounts reasons() const;

  NicHost* host;
  std::vector<PipelineSnapshot> pipelines;  // By lcore.
};

struct Snapshot {
  std::vector<NicSnapshot> nics;
  std::vector<uint64_t> sleeps;  // By lcore.
};

enum class Detail { totals, qps };

void take_snapshot(Lcores& lcores, const std::vector<NicHost*>& hosts, Detail detail,
                   const std::function<void(const Snapshot&)>& done);

}  // namespace uroce::emulator
