// Finds the fault, if any, that applies to a frame. Each lcore has one.
#pragma once

#include "emulator/faults/rule.hpp"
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

 private:
  // How often each recent packet was seen. One that is pushed out starts again at 1.
  struct Tries {
    uint64_t packet = 0;
    uint32_t count = 0;
  };
  struct Entry {
    std::shared_ptr<FaultRule> rule;
    std::vector<Tries> tries;
  };

  // Which try of its packet this frame is, if the rule matches it.
  static std::optional<uint32_t> count_try(Entry& entry, const Sighting& sighting);

  std::vector<Entry> entries_;
};

}  // namespace uroce::emulator
