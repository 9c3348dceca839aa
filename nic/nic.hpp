// One RoCEv2 NIC with no I/O and no threads: a pipeline for each thread that carries its QPs, and
// an agent for the rest. Whoever runs it supplies the wires, the buffers, the time and the
// threads, and one thread may run every part of many NICs. Times and deadlines are the host's,
// whatever the tuning's time scale.
#pragma once

#include "nic/agent.hpp"
#include "nic/pipeline.hpp"

namespace uroce::nic {

class Nic {
 public:
  struct Setup {
    unsigned device = 0;  // Its number, by which faults and observers know it.
    Host& host;
    Worker& agents_worker;
    std::vector<Worker*> workers;  // One for each pipeline.
    std::vector<Wire*> wires;      // One for each of the first pipelines: at least one.
    PortState port;
    uint64_t guid = 0;
    uint32_t seed = 0;  // It should differ between runs, so that CM ids do not repeat.
    std::vector<Neighbour> fixed_neighbours{};
    transport::Tuning tuning{};
    uint64_t rate = 0;  // The most bits a second that it puts on its wire. 0 is no limit.
  };

  explicit Nic(const Setup& setup);

  unsigned pipeline_count() const { return static_cast<unsigned>(pipelines_.size()); }
  // For the thread of its Worker.
  Pipeline& pipeline(unsigned index) { return pipelines_[index]; }

  // The rest is for the agent's thread.
  Agent& agent() { return agent_; }
  // A QP that is not in it gets its frames on whichever pipeline receives them.
  QpDirectory& directory() { return backplane_.directory; }
  void set_port(const PortState& port);

 private:
  Host& host_;
  Backplane backplane_;
  std::deque<Pipeline> pipelines_;
  Agent agent_;
};

}  // namespace uroce::nic
