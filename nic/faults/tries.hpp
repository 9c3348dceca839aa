// Counts how often each recent packet of one flow was seen. A flow is one QP's requests, or its
// responses, in one direction.
#pragma once

#include <array>

#include "common/ids.hpp"
#include "common/limits.hpp"

namespace uroce::nic {

struct Try {
  static constexpr uint32_t uncounted = UINT32_MAX;

  uint32_t number = 1;
  // It differs where a packet's count was forgotten, so no packet has the same Try twice, and a
  // random choice that takes in both cannot fall the same way for ever.
  uint32_t salt = 0;
};

class Tries {
 public:
  explicit Tries(Psn first_psn) : first_psn_(first_psn) {}

  Psn first_psn() const { return first_psn_; }

  Try count(Psn psn) {
    Slot& slot = slots_[psn.value() % slots_.size()];
    if (slot.count != 0 && slot.psn == psn) return {++slot.count, salt_};
    if (slot.count != 0 && classify(psn, slot.psn) == PsnOrder::duplicate) {
      if (slot.psn.since(psn) <= longest_rewind) return {Try::uncounted, ++rewinds_};
      salt_ = ++rewinds_;
    }
    slot = {psn, 1};
    return {1, salt_};
  }

 private:
  // A sender that goes back further than this has started afresh.
  static constexpr uint32_t longest_rewind = 1U << 16;

  struct Slot {
    Psn psn;
    uint32_t count = 0;
  };

  Psn first_psn_;
  uint32_t rewinds_ = 0;  // Packets that came from further back than the slots reach.
  uint32_t salt_ = 0;     // It changes when the sender starts afresh.
  std::array<Slot, 2 * limits::qp_window> slots_{};  // Each has the latest PSN that falls on it.
};

}  // namespace uroce::nic
