// Finds the fault, if any, that applies to a frame. Each lcore has one.
#pragma once

#include <functional>
#include <unordered_map>

#include "emulator/faults/rule.hpp"
#include "emulator/faults/tries.hpp"
#include "qp/attributes.hpp"
#include "transport/wire/packet.hpp"

namespace uroce::emulator {

// The end of a frame that is in this device.
struct Party {
  Owner owner{};
  Qpn qpn{};
};

struct Sighting {
  Direction direction;
  const wire::Packet& packet;
  Party party;
  const qp::Attributes* attributes;  // Null if the party has no QP here, as the CM does not.
  std::optional<Party> sender;       // Of a frame that looped back, as it comes in.
};

class FaultMatcher {
 public:
  bool empty() const { return entries_.empty(); }
  // A rule that stays keeps its count of tries.
  void set(const FaultRules& rules);
  // The first rule that applies.
  const FaultRule* match(const Sighting& sighting);
  // Frees the counts of QPs that have gone, once enough may have piled up.
  void sweep(const std::function<bool(Qpn)>& exists);

 private:
  struct Entry {
    std::shared_ptr<FaultRule> rule;
    // Each flow has its own, so that no other's traffic changes what happens to it.
    std::unordered_map<uint64_t, Tries> flows{};
    size_t flows_after_sweep = 0;
    bool is_out_of_memory = false;  // Then it takes no more flows.
    uint32_t uncounted = 0;
  };

  // Null if there is no memory for a new flow.
  static Tries* tries_of(Entry& entry, uint64_t flow, Psn first);
  // Which try of its packet this frame is, if the rule matches it.
  static std::optional<Try> count_try(Entry& entry, const Sighting& sighting);

  std::vector<Entry> entries_;
};

}  // namespace uroce::emulator
