#include "explain/flows.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace uroce::explain {
namespace {

// How far before a flow's first request in the capture those may lie that were lost, or were under
// way as it began.
constexpr uint32_t unseen_reach = 4096;

void take_off_list(Flow& flow) {
  if (const auto psn = std::exchange(flow.listed_psn, std::nullopt))
    flow.direction->unpaired.erase({*psn, flow.index});
}

bool can_answer(const Frame& response, const Request& request) {
  return response.info().operation == wire::Operation::acknowledge ||
         transport::needs_response(request.operation());
}

bool may_belong_to(const Flow& flow, const Frame& frame) {
  Stream* const asked = flow.peer->stream.get();
  return !frame.info().is_response() ||
         (asked != nullptr && asked->locate(frame.psn) < asked->frontier() &&
          asked->locate(frame.psn) >= asked->first);
}

}  // namespace

bool Flows::has_way_back_elsewhere(const Direction& direction) const {
  const Hosts back{direction.hosts.destination, direction.hosts.source, 0};
  const auto found = directions_.lower_bound(back);
  return direction.back == nullptr && found != directions_.end() &&
         found->first.source == back.source && found->first.destination == back.destination;
}

Direction& Flows::direction(const Hosts& hosts) {
  const auto [entry, is_new] = directions_.try_emplace(hosts);
  Direction& direction = entry->second;
  if (!is_new) return direction;
  direction.hosts = hosts;
  if (const auto back = directions_.find(hosts.reversed()); back != directions_.end()) {
    direction.back = &back->second;
    direction.back->back = &direction;
    direction.hides_packets = direction.back->hides_packets;
  }
  return direction;
}

Flow* Flows::find(const Direction* direction, Qpn qpn) {
  const auto found = by_qpn_.find({direction, qpn});
  return found == by_qpn_.end() ? nullptr : found->second;
}

Flow& Flows::of(const Frame& frame) {
  Direction& way = direction(Hosts::of(frame));
  if (Flow* known = find(&way, frame.dest_qpn)) return *known;
  std::vector<Flow*>& nameless = way.nameless;
  const auto is_named = [](const Flow* flow) { return flow->qpn || flow->closed; };
  // Only a lone one is of use, so the search ends with a second.
  for (const size_t from_end : {1, 2}) {
    while (nameless.size() >= from_end && is_named(nameless[nameless.size() - from_end]))
      nameless.erase(nameless.end() - static_cast<ptrdiff_t>(from_end));
  }
  const bool is_connected = !frame.info().carries(wire::has::deth) && !frame.is_damaged();
  // If another has turned up since the CM's messages, either may be the one.
  const bool is_named_now = is_connected && nameless.size() == 1 &&
                            nameless.front()->index >= way.newest_unpaired &&
                            may_belong_to(*nameless.front(), frame);
  Flow& flow = is_named_now ? *nameless.front() : add(way.hosts);
  if (is_connected && !is_named_now) way.newest_unpaired = flow.index;
  name(flow, frame.dest_qpn);
  return flow;
}

Flow& Flows::add(const Hosts& hosts) {
  if (flows_.size() == most_flows)
    throw LimitReached(fmt::format("it has more than {} flows, which is the limit", most_flows));
  return flows_.emplace_back(
      Flow{.direction = &direction(hosts), .index = static_cast<uint32_t>(flows_.size())});
}

void Flows::name(Flow& flow, Qpn qpn) {
  flow.qpn = qpn;
  by_qpn_[{flow.direction, qpn}] = &flow;
}

void Flows::pair(Flow& a, Flow& b) {
  take_off_list(a);
  take_off_list(b);
  a.peer = &b;
  b.peer = &a;
  a.set_mtu(a.mtu != 0 ? a.mtu : b.mtu);
}

void Flows::list_as_unpaired(Flow& flow) {
  Direction& way = *flow.direction;
  const Position lowest = flow.stream->requests.front().position;
  const Position width = std::min<Position>(flow.stream->frontier() - lowest, mask24);
  way.widest = std::max(way.widest, static_cast<uint32_t>(width));
  const auto psn = static_cast<uint32_t>(lowest & mask24);
  if (flow.listed_psn == psn) return;
  take_off_list(flow);
  flow.listed_psn = psn;
  way.unpaired.emplace(psn, flow.index);
}

void Flows::pair_by_response(Flow& flow, const Frame& response) {
  ++flow.responses->unpaired;
  if (Flow* asker = response.is_damaged() ? nullptr : sole_asker(flow, response)) {
    pair(flow, *asker);
  } else {
    flow.direction->latest_stray = response.number;
  }
}

Flow* Flows::sole_asker(const Flow& flow, const Frame& response) {
  const Direction* const back = flow.direction->back;
  if (back == nullptr || back->unpaired.empty()) return nullptr;
  const auto& unpaired = back->unpaired;
  // A sequence NAK names a PSN that may never have come, and the request that drew it lies later.
  const bool names_gap = response.syndrome == wire::syndrome::sequence_error;
  // A search among very many flows is done in full only now and then.
  const uint64_t tries = flow.responses->unpaired;
  size_t steps_left = tries >= 8 && std::has_single_bit(tries) ? most_flows : 64;

  Flow* match = nullptr;
  bool another_starts_later = false;
  const uint32_t before = std::min(back->widest, mask24 - unseen_reach);
  const Psn from(response.psn.value() - before);
  auto at = unpaired.lower_bound({from.value(), 0});
  for (size_t left = unpaired.size(); left != 0; --left, ++at) {
    if (at == unpaired.end()) at = unpaired.begin();
    if (Psn(at->first).since(from) > before + unseen_reach) break;
    if (steps_left-- == 0) return nullptr;
    Flow& other = flows_[at->second];
    if (&other == &flow) continue;
    Stream& stream = *other.stream;
    const Position position = stream.locate(response.psn);
    if (names_gap ? position < stream.frontier() : stream.find(position) != nullptr) {
      if (std::exchange(match, &other) != nullptr) return nullptr;
    } else if (position < stream.requests.front().position) {
      // The rest start later still.
      another_starts_later = true;
      if (Psn(at->first).since(from) > before) break;
    }
  }
  if (match != nullptr) {
    // Where the capture has other QPs, a response of the wrong kind is more likely theirs.
    const Request* const request = match->stream->find(match->stream->locate(response.psn));
    if (back->flows > 1 && request != nullptr && !can_answer(response, *request)) return nullptr;
    // If the MSN counts messages from before the capture, this may answer one of those.
    return another_starts_later && response.msn > match->totals.frames ? nullptr : match;
  }

  // Where only one flow asks, an answer with the wrong PSN is its own too.
  if (unpaired.size() != (flow.direction == back && flow.listed_psn ? 2 : 1)) return nullptr;
  Flow* only = &flows_[unpaired.begin()->second];
  if (only == &flow) only = &flows_[unpaired.rbegin()->second];
  const bool is_one_ahead = only->stream->locate(response.psn) == only->stream->frontier();
  return names_gap || is_one_ahead ? only : nullptr;
}

}  // namespace uroce::explain
