// A whole Nic with everything around it faked: its host, its wires, and a program. The simulator,
// the frame fuzzer and the NIC's unit tests all drive it through this.
#pragma once

#include "tests/sim/rig/cable.hpp"
#include "tests/sim/rig/host.hpp"
#include "tests/sim/rig/machine.hpp"

namespace uroce::rig {

struct StationOptions {
  bool on_switch = false;  // That of its machine.
  unsigned cables = 1;     // At most one for each lcore, and only one to the switch.
  uint32_t seed = 0;
  std::vector<nic::Neighbour> fixed_neighbours{};
  uint64_t rate = 0;  // Of its port.
  transport::Tuning tuning{};
};

// It has both addresses of its number, and all others are on its link. Its QPs are dealt out among
// its machine's lcores.
class Station final : public Program, public nic::Host {
 public:
  Station(unsigned host_number, size_t memory_bytes, Machine& on,
          const StationOptions& options = {});

  nic::Agent& agent() { return nic.agent(); }
  const nic::PortState& port() { return agent().port(); }
  void deliver(Buffer frame, unsigned cable = 0);
  // These two are sums over its pipelines.
  uint64_t count(uint64_t nic::PortCounters::*counter);
  uint64_t count(Reason reason);
  // Of the switch's output toward it.
  nic::QueueCounters queue() const { return switch_port_->counters(); }

  using Program::post;
  void post(unsigned pipeline, std::function<void(nic::Pipeline&)> work) override;
  void set_deadline(Time deadline) override { agent_due_ = deadline; }
  void report(const Incident& incident) override { on_incident(incident, true); }
  void record(const Incident& incident) override { on_incident(incident, false); }
  std::optional<nic::Hop> next_hop(const Ip& /*source*/, const Ip& destination) override {
    return nic::Hop{destination};
  }
  void on_cm_activity() override { on_cm(); }

  std::function<void(const Incident&, bool of_agent)> on_incident = [](const Incident&, bool) {};
  std::function<void()> on_cm = [] {};
  Machine& machine;

 private:
  transport::Engine& engine_for(Qpn qpn) override;
  nic::Nic::Setup setup(const StationOptions& options);

  Time agent_due_ = never;
  std::unique_ptr<nic::Switch::Port> switch_port_;

 public:
  std::deque<Cable> cables;
  nic::Nic nic;
};

// A rule from fields as a user would give them.
std::shared_ptr<nic::FaultRule> make_fault(const nic::FaultFields& fields, uint32_t id = 1,
                                           uint64_t seed = 1);

}  // namespace uroce::rig
