#include "explain/flows.hpp"

#include <algorithm>

namespace uroce::explain {
namespace {

// The one element that `fits`, or null.
template <class Predicate>
Flow* sole(const std::vector<Flow*>& flows, Predicate fits) {
  const auto first = std::ranges::find_if(flows, fits);
  return first == flows.end() || std::any_of(first + 1, flows.end(), fits) ? nullptr : *first;
}

}  // namespace

std::deque<Request>::iterator Stream::after(Position position) {
  if (requests.empty() || position >= requests.back().position) return requests.end();
  return std::ranges::upper_bound(requests, position, {}, &Request::position);
}

Request* Stream::find(Position position) {
  const auto next = after(position);
  if (next == requests.begin()) return nullptr;
  Request& request = *std::prev(next);
  return position < request.end() ? &request : nullptr;
}

Flow* Flows::find(const Ip& source, const Ip& destination, Qpn qpn) {
  const auto found = by_qpn_.find({qpn, source, destination});
  return found == by_qpn_.end() ? nullptr : found->second;
}

Flow& Flows::of(const Frame& frame) {
  if (Flow* known = find(frame.source, frame.destination, frame.dest_qpn)) return *known;
  std::set<Flow*>& nameless = direction(frame.source, frame.destination).nameless;
  std::erase_if(nameless, [](const Flow* flow) { return flow->qpn || flow->closed; });
  const bool is_connected = !frame.info().carries(wire::has::deth) && !frame.is_damaged();
  Flow& flow = nameless.size() == 1 && is_connected ? **nameless.begin()
                                                    : add(frame.source, frame.destination);
  name(flow, frame.dest_qpn);
  return flow;
}

Flow& Flows::add(const Ip& source, const Ip& destination) {
  return flows_.emplace_back(
      Flow{.source = source, .destination = destination, .index = flows_.size()});
}

void Flows::name(Flow& flow, Qpn qpn) {
  flow.qpn = qpn;
  by_qpn_[{qpn, flow.source, flow.destination}] = &flow;
}

void Flows::pair(Flow& a, Flow& b) {
  a.peer = &b;
  b.peer = &a;
  a.set_mtu(a.mtu != 0 ? a.mtu : b.mtu);
}

void Flows::pair_by_response(Flow& flow, const Frame& response) {
  // The search takes as long as there are flows, so a long one that fails is tried less often.
  constexpr uint64_t eager_attempts = 16;
  constexpr size_t few_flows = 32;
  Direction& back = direction(flow.destination, flow.source);
  Flow* match = nullptr;
  if (++flow.pairing_attempts <= eager_attempts || back.unpaired.size() <= few_flows ||
      std::has_single_bit(flow.pairing_attempts)) {
    std::erase_if(back.unpaired, [](const Flow* other) { return other->peer != nullptr; });
    const auto waits = [&](Flow* other) {
      return other != &flow && other->stream->answered < other->stream->requests.back().end();
    };
    match = sole(back.unpaired, [&](Flow* other) {
      const Position position = other->stream->locate(response.psn);
      return waits(other) && position >= other->stream->answered &&
             other->stream->find(position) != nullptr;
    });
    // This NAK names a PSN that may never have been sent.
    if (match == nullptr && response.syndrome == wire::syndrome::sequence_error)
      match = sole(back.unpaired, waits);
  }
  if (match != nullptr) {
    pair(flow, *match);
  } else {
    direction(flow.source, flow.destination).latest_stray = response.number;
  }
}

}  // namespace uroce::explain
