// Finds the fault, if any, that applies to a frame. Each thread has one.
#pragma once

#include <functional>
#include <unordered_map>

#include "nic/faults/rule.hpp"
#include "nic/faults/tries.hpp"
#include "qp/attributes.hpp"
#include "transport/wire/packet.hpp"

namespace uroce::nic {

struct Sighting {
  Direction direction;
  const wire::Packet& packet;
  Party party;
  const qp::Attributes* attributes;  // Null if the party has no QP here, as the CM does not.
  std::optional<Party> sender;       // Of a frame that comes in from a device of this process.
};

class FaultMatcher {
 public:
  // Says how often the process has had to draw on its spare memory.
  using SpareDraws = uint64_t (*)();

  explicit FaultMatcher(SpareDraws draws = nullptr) : draws_(draws) {}

  bool empty() const { return entries_.empty(); }
  // A rule that stays keeps its count of tries.
  void set(const FaultRules& rules);
  // The first rule that applies.
  const FaultRule* match(const Sighting& sighting);
  // Frees the counts of QPs that have gone, once enough may have piled up.
  void sweep(const std::function<bool(unsigned device, Qpn)>& exists);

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
  Tries* tries_of(Entry& entry, uint64_t flow, Psn first) const;
  // Which try of its packet this frame is, if the rule matches it.
  std::optional<Try> count_try(Entry& entry, const Sighting& sighting) const;

  SpareDraws draws_;
  std::vector<Entry> entries_;
};

}  // namespace uroce::nic
