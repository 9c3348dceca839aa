// All flows of a capture, and the pairing of those whose CM messages it lacks.
#pragma once

#include <set>
#include <tuple>

#include "explain/flow.hpp"

namespace uroce::explain {

// What one host sends to another.
struct Direction {
  uint64_t flows = 0;             // With a frame in the capture.
  FrameNumber latest_stray{};     // The last frame with a response that fits no single flow.
  std::vector<Flow*> unpaired{};  // RC flows with requests.
  std::set<Flow*> nameless{};     // Connected by the CM, but the message with their QPN is missing.
};

class Flows {
 public:
  Direction& direction(const Ip& source, const Ip& destination) {
    return directions_[{source, destination}];
  }
  Flow* find(const Ip& source, const Ip& destination, Qpn qpn);
  // The frame's flow, which is new if there is none.
  Flow& of(const Frame& frame);
  Flow& add(const Ip& source, const Ip& destination);
  // From now on, frames for this QP belong to `flow`.
  void name(Flow& flow, Qpn qpn);
  static void pair(Flow& a, Flow& b);
  // Pairs `flow` with the one flow whose requests this response can answer, if there is just one.
  void pair_by_response(Flow& flow, const Frame& response);

  std::deque<Flow>& all() { return flows_; }
  const std::deque<Flow>& all() const { return flows_; }

 private:
  std::deque<Flow> flows_;
  std::map<std::tuple<Qpn, Ip, Ip>, Flow*> by_qpn_;
  std::map<std::pair<Ip, Ip>, Direction> directions_;
};

}  // namespace uroce::explain
