// All flows of a capture, and the pairing of those whose CM messages it lacks.
#pragma once

#include <deque>

#include "explain/flow.hpp"

namespace uroce::explain {

constexpr size_t most_flows = 500'000;

class Flows {
 public:
  Direction& direction(const Hosts& hosts);
  Flow* find(const Direction* direction, Qpn qpn);
  // The frame's flow, which is new if there is none. These two throw LimitReached.
  Flow& of(const Frame& frame);
  Flow& add(const Hosts& hosts);
  // From now on, frames for this QP belong to `flow`.
  void name(Flow& flow, Qpn qpn);
  static void pair(Flow& a, Flow& b);
  // The requests of this flow, which has no peer, have changed.
  static void list_as_unpaired(Flow& flow);
  // Pairs `flow` with the one flow whose requests this response can answer, if there is just one.
  void pair_by_response(Flow& flow, const Frame& response);

  // Its own network has no frames the other way, and another has.
  bool has_way_back_elsewhere(const Direction& direction) const;

  std::deque<Flow>& all() { return flows_; }
  const std::deque<Flow>& all() const { return flows_; }

 private:
  Flow* sole_asker(const Flow& flow, const Frame& response);

  std::deque<Flow> flows_;
  std::map<std::pair<const Direction*, Qpn>, Flow*> by_qpn_;
  std::map<Hosts, Direction> directions_;
};

}  // namespace uroce::explain
