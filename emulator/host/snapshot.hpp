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
  std::vector<PipelineSnapshot> pipelines;    // By lcore.
  std::optional<nic::QueueCounters> queue{};  // The switch's, toward this NIC.
};

// The name and meaning of each of a queue's figures, in `stats` and in the metrics.
struct QueueField {
  const char* name;
  uint64_t nic::QueueCounters::*member;
  bool is_bytes;  // It is a level, and the others are counts.
  const char* help;
};
constexpr std::array<QueueField, 5> queue_fields{{
    {"depth", &nic::QueueCounters::depth, true, "What waits in the switch for a device."},
    {"peak_depth", &nic::QueueCounters::peak_depth, true, "The most that has waited there."},
    {"marks", &nic::QueueCounters::marks, false, "Frames for a device that the switch marked CE."},
    {"pauses", &nic::QueueCounters::pauses, false,
     "Times that a device's full queue paused a sender."},
    {"drops", &nic::QueueCounters::drops, false, "Frames that a device's full queue dropped."},
}};

struct Snapshot {
  std::vector<NicSnapshot> nics;
  std::vector<uint64_t> sleeps;  // By lcore.
};

enum class Detail { totals, qps };

void take_snapshot(Lcores& lcores, const std::vector<NicHost*>& hosts, Detail detail,
                   const std::function<void(const Snapshot&)>& done);

}  // namespace uroce::emulator
