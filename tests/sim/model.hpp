// The plain model that a run is checked against: each op takes effect once, in the order of its
// completion. A broken promise throws std::logic_error.
#pragma once

#include <set>

#include "tests/sim/scenario.hpp"

namespace uroce::sim {

class Model {
 public:
  explicit Model(Scenario& scenario);

  void on_send_completion(Side& side, const Completion& completion, Time now);
  void on_receive_completion(Side& side, const Completion& completion);
  // Once all work is complete, and the hosts are silent.
  void check_rest();
  // Once every QP has been flushed or destroyed.
  void check_end();

 private:
  struct Shadow {
    rig::Buffer bytes;
    std::vector<Sge> unknown;  // What failed or lost work may have written.
    std::set<uint64_t> counts_seen;
    uint64_t counts_in_doubt = 0;
  };

  Shadow& shadow_of(const Side& side) { return shadows_[side.node->host.number - 1]; }
  void succeed(Side& side);
  void fail(Side& side, WcStatus status);
  void give_up(Side& side, size_t index);
  void forget(Side& side, const Receive& receive);
  rig::Buffer fetch(Side& side, const Op& op);
  void expect_in(Side& side, std::span<const Sge> sges, Bytes bytes);
  void check_side(Side& side);
  void check_node(Node& node);

  Scenario& scenario_;
  std::vector<Shadow> shadows_;
};

}  // namespace uroce::sim
