// What a NIC needs from whoever runs it: the daemon, a simulator or a fuzzer. Every call is made
// on the thread of the NIC's agent.
#pragma once

#include <functional>

#include "transport/wire/packet.hpp"

namespace uroce::nic {

class Pipeline;

struct Hop {
  Ip neighbour;
  Ip source{};  // The port's address that the route prefers, if any.
};

class Host {
 public:
  virtual ~Host() = default;

  // Runs `work` between two passes of that pipeline, in the order of the calls.
  virtual void post(unsigned pipeline, std::function<void(Pipeline&)> work) = 0;
  // Call Agent::expire() at this time. It replaces the previous one, and may be `never`.
  virtual void set_deadline(Time deadline) = 0;
  // An incident of the agent, which nobody has counted yet.
  virtual void report(const Incident& incident) = 0;
  // One of a pipeline, which has counted it.
  virtual void record(const Incident& incident) = 0;
  // For a step of a loop that serves many. A host may catch its exception, so that the loop goes
  // on.
  virtual void attempt(const std::function<void()>& step) { step(); }

  // The neighbour through which `destination` is reached. `source` may be unspecified.
  virtual std::optional<Hop> next_hop(const Ip& source, const Ip& destination) = 0;
  // A neighbour that need not be asked for its MAC.
  virtual std::optional<Mac> permanent_neighbour(const Ip& /*ip*/) { return std::nullopt; }

  // The CM has taken a packet, or its time has passed. Call Agent::take_cm_events().
  virtual void on_cm_activity() = 0;
  // Whose listener or connection a packet for QP 1 is for. Only faults and observers need it.
  virtual Owner cm_owner(const wire::Packet& /*packet*/) { return {}; }
};

}  // namespace uroce::nic
