#include "nic/faults/matcher.hpp"

#include <algorithm>

namespace uroce::nic {
namespace {

bool concerns(const FaultRule& rule, const Party& party) {
  return rule.covers(party.device, party.owner) && (!rule.spec.qpn || party.qpn == rule.spec.qpn);
}

bool has_peer(const FaultSpec& spec, const wire::Packet& packet, Direction direction) {
  if (!spec.peer) return true;
  if (packet.frame.empty()) return false;
  return direction == Direction::tx ? spec.peer->has(packet.destination_mac(), packet.destination)
                                    : spec.peer->has(packet.source_mac(), packet.source);
}

// Of the places that a frame passes, a rule considers it at one.
bool is_place_for(const FaultRule& rule, const Sighting& sighting) {
  const FaultSpec& spec = rule.spec;
  const wire::Packet& packet = sighting.packet;
  const bool concerns_sender = sighting.sender && concerns(rule, *sighting.sender);
  // A frame for a group names no peer on its way out, so the copy that reaches the peer stands in.
  if (concerns_sender && spec.direction != Direction::rx && spec.peer &&
      spec.peer->device == sighting.party.device && packet.destination.is_multicast())
    return true;
  if (!concerns(rule, sighting.party) || !has_peer(spec, packet, sighting.direction)) return false;
  if (spec.direction) return spec.direction == sighting.direction;
  // A frame from one of our own devices may have had its chance on the way out.
  return !concerns_sender || !has_peer(spec, packet, Direction::tx);
}

// Requests that a QP sends, and their responses, count from its send queue's first PSN.
Psn first_psn(const Sighting& sighting) {
  if (sighting.attributes == nullptr) return {};
  const bool own_request =
      (sighting.direction == Direction::tx) != sighting.packet.info().is_response();
  return own_request ? sighting.attributes->sq_psn : sighting.attributes->rq_psn;
}

constexpr unsigned flow_kind_bits = 2;
constexpr unsigned qpn_bits = 24;

uint32_t qp_of(unsigned device, Qpn qpn) { return device << qpn_bits | raw(qpn); }

uint64_t flow_of(uint32_t qp, const Sighting& sighting) {
  return uint64_t{qp} << flow_kind_bits | (sighting.direction == Direction::tx ? 2U : 0U) |
         (sighting.packet.info().is_response() ? 1U : 0U);
}

// Names a frame by what is the same in every run: not its QP's number or PSN, nor its place among
// the other QPs' frames, but how far each is from the first, and its try.
std::optional<uint64_t> choice_for(FaultRule& rule, const Sighting& sighting, Try attempt) {
  if (sighting.attributes == nullptr) return std::nullopt;
  uint32_t first_qp = 0;
  const uint32_t qp = qp_of(sighting.party.device, sighting.party.qpn);
  if (rule.first_qp.compare_exchange_strong(first_qp, qp)) first_qp = qp;
  return scramble(flow_of(qp - first_qp, sighting) << 24 |
                  sighting.packet.psn.since(first_psn(sighting))) +
         (uint64_t{attempt.salt} << 32 | attempt.number);
}

}  // namespace

void FaultMatcher::set(const FaultRules& rules) {
  std::vector<Entry> entries;
  for (const auto& rule : rules) {
    if (!rule->spec.acts_on_frames()) continue;
    const auto old = std::ranges::find(entries_, rule, &Entry::rule);
    entries.push_back(old != entries_.end() ? std::move(*old) : Entry{rule});
  }
  entries_ = std::move(entries);
}

// Every rule sees every frame that it matches, so that its count of tries does not depend on
// the others.
const FaultRule* FaultMatcher::match(const Sighting& sighting) {
  const FaultRule* chosen = nullptr;
  for (Entry& entry : entries_) {
    const auto attempt = count_try(entry, sighting);
    if (attempt && chosen == nullptr &&
        entry.rule->applies(choice_for(*entry.rule, sighting, *attempt)))
      chosen = entry.rule.get();
  }
  return chosen;
}

void FaultMatcher::sweep(const std::function<bool(unsigned, Qpn)>& exists) {
  for (Entry& entry : entries_) {
    if (entry.flows.size() <= 2 * entry.flows_after_sweep) continue;
    std::erase_if(entry.flows, [&](const auto& flow) {
      const auto qp = static_cast<uint32_t>(flow.first >> flow_kind_bits);
      const Qpn qpn{qp & mask24};
      return qpn > gsi_qpn && !exists(qp >> qpn_bits, qpn);
    });
    entry.flows_after_sweep = entry.flows.size();
  }
}

Tries* FaultMatcher::tries_of(Entry& entry, uint64_t flow, Psn first) const {
  if (const auto found = entry.flows.find(flow); found != entry.flows.end()) {
    if (found->second.first_psn() != first) found->second = Tries(first);  // It was connected anew.
    return &found->second;
  }
  if (entry.is_out_of_memory) return nullptr;
  try {
    const uint64_t draws = draws_ != nullptr ? draws_() : 0;
    Tries& added = entry.flows.try_emplace(flow, first).first->second;
    entry.is_out_of_memory = draws_ != nullptr && draws_() != draws;
    return &added;
  } catch (const std::bad_alloc&) {
    entry.is_out_of_memory = true;
    return nullptr;
  }
}

std::optional<Try> FaultMatcher::count_try(Entry& entry, const Sighting& sighting) const {
  const FaultRule& rule = *entry.rule;
  const FaultSpec& spec = rule.spec;
  const wire::Packet& packet = sighting.packet;
  if (!spec.opcodes[packet.opcode] || !is_place_for(rule, sighting)) return std::nullopt;
  const bool needs_qp = spec.action == FaultAction::rnr || spec.action == FaultAction::nak ||
                        spec.action == FaultAction::fail_qp || spec.psn_is_relative;
  if (needs_qp && sighting.attributes == nullptr) return std::nullopt;
  if (spec.psn &&
      packet.psn != (spec.psn_is_relative ? first_psn(sighting) + spec.psn->value() : *spec.psn))
    return std::nullopt;

  if (spec.attempt == 0 && spec.probability >= 1) return Try{};  // The count decides nothing.

  // A frame may name any QP, so those that do not exist count as one.
  const bool exists = sighting.attributes != nullptr || sighting.party.qpn == gsi_qpn;
  const uint64_t flow =
      flow_of(qp_of(sighting.party.device, exists ? sighting.party.qpn : Qpn{}), sighting);
  const Psn first = first_psn(sighting);
  Tries* tries = tries_of(entry, flow, first);
  const Try attempt =
      tries != nullptr ? tries->count(packet.psn) : Try{Try::uncounted, ++entry.uncounted};
  if (spec.attempt != 0 && attempt.number != spec.attempt) return std::nullopt;
  return attempt;
}

}  // namespace uroce::nic
