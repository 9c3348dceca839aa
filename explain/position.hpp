// PSNs wrap at 2^24. A capture's are put on a line that does not.
#pragma once

#include "common/ids.hpp"

namespace uroce::explain {

// A PSN that does not wrap.
using Position = int64_t;

constexpr Psn psn_at(Position position) { return Psn(static_cast<uint32_t>(position)); }

// Of the positions that have this PSN, the one nearest to `near`.
constexpr Position position_of(Psn psn, Position near) {
  const uint32_t ahead = psn.since(psn_at(near));
  return near + ahead - (ahead < (1U << 23) ? 0 : 1U << 24);
}

}  // namespace uroce::explain
