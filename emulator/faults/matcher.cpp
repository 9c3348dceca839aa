#include "emulator/faults/matcher.hpp"

#include <algorithm>

namespace uroce::emulator {
namespace {

constexpr size_t remembered_packets = 8192;

bool concerns(const FaultRule& rule, const Party& party) {
  return rule.covers(party.owner) && (!rule.spec.qpn || party.qpn == rule.spec.qpn);
}

// Requests that a QP sends, and their responses, count from its send queue's first PSN.
Psn first_psn(const Sighting& sighting) {
  if (sighting.attributes == nullptr) return {};
  const bool own_request =
      (sighting.direction == Direction::tx) != sighting.packet.info().is_response();
  return own_request ? sighting.attributes->sq_psn : sighting.attributes->rq_psn;
}

uint64_t flow_of(uint32_t qp, const Sighting& sighting) {
  return uint64_t{qp} << 2 | (sighting.direction == Direction::tx ? 2U : 0U) |
         (sighting.packet.info().is_response() ? 1U : 0U);
}

// Names a frame by what is the same in every run: not its QP's number or PSN, nor its place among
// the other QPs' frames, but how far each is from the first, and its try.
std::optional<uint64_t> choice_for(FaultRule& rule, const Sighting& sighting, uint32_t attempt) {
  if (sighting.attributes == nullptr) return std::nullopt;
  uint32_t first_qpn = 0;
  const uint32_t qpn = raw(sighting.party.qpn);
  if (rule.first_qpn.compare_exchange_strong(first_qpn, qpn)) first_qpn = qpn;
  return scramble(flow_of(qpn - first_qpn, sighting) << 24 |
                  sighting.packet.psn.since(first_psn(sighting))) +
         attempt;
}

}  // namespace

void FaultMatcher::set(const FaultRules& rules) {
  std::vector<Entry> entries;
  for (const auto& rule : rules) {
    if (!rule->spec.acts_on_frames()) continue;
    const auto old = std::ranges::find(entries_, rule, &Entry::rule);
    entries.push_back(old != entries_.end() ? std::move(*old)
                                            : Entry{rule, std::vector<Tries>(remembered_packets)});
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

std::optional<uint32_t> FaultMatcher::count_try(Entry& entry, const Sighting& sighting) {
  const FaultRule& rule = *entry.rule;
  const FaultSpec& spec = rule.spec;
  const wire::Packet& packet = sighting.packet;
  if (!concerns(rule, sighting.party) || !spec.opcodes[packet.opcode]) return std::nullopt;
  // A frame that loops back has had its chance on the way out.
  if (spec.direction ? spec.direction != sighting.direction
                     : sighting.sender && concerns(rule, *sighting.sender))
    return std::nullopt;
  const bool needs_qp = spec.action == FaultAction::rnr || spec.action == FaultAction::nak ||
                        spec.action == FaultAction::fail_qp || spec.psn_is_relative;
  if (needs_qp && sighting.attributes == nullptr) return std::nullopt;
  if (spec.psn &&
      packet.psn != (spec.psn_is_relative ? first_psn(sighting) + spec.psn->value() : *spec.psn))
    return std::nullopt;

  // Neighbouring PSNs of one flow take neighbouring places, so a window never evicts itself.
  const uint64_t flow = flow_of(raw(sighting.party.qpn), sighting);
  const uint64_t identity = flow << 24 | packet.psn.value();
  Tries& tries = entry.tries[(scramble(flow) + packet.psn.value()) % remembered_packets];
  tries = {identity, tries.packet == identity ? tries.count + 1 : 1};
  if (spec.attempt != 0 && tries.count != spec.attempt) return std::nullopt;
  return tries.count;
}

}  // namespace uroce::emulator
