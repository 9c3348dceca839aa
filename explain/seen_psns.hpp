// The PSNs that a flow's Read responses have had. A requester may ask again for any part of a Read,
// so only this tells a response that is new, or that follows a gap, from one that is repeated.
#pragma once

#include <optional>
#include <vector>

#include "explain/position.hpp"

namespace uroce::explain {

class SeenPsns {
 public:
  // Returns true if it is new.
  bool add(Psn psn);
  // How many PSNs are unseen just before this one, if any earlier one is remembered.
  std::optional<uint32_t> gap_before(Psn psn) const;
  bool has(Psn psn) const { return gap_before(psn + 1) == 0U; }

 private:
  struct Run {
    Position first;
    Position end;
  };

  Position locate(Psn psn) const { return position_of(psn, runs_.empty() ? 0 : runs_.back().end); }

  std::vector<Run> runs_;  // The highest ones, in order. No two touch.
};

}  // namespace uroce::explain
