#include "explain/judge/msn.hpp"

#include <algorithm>
#include <utility>

namespace uroce::explain {

void MsnLedger::start_at_zero() {
  offset_ = {0, 0};
  is_trusted_ = true;
}

std::optional<MsnLedger::Due> MsnLedger::check(uint32_t msn, Count count, bool is_of_read) {
  // A capture may begin while duplicates are answered, all with the MSN of the moment. A requester
  // may have many Reads to repeat, and one ACK covers its Writes.
  const uint32_t telling_standstills = is_of_read ? 64 : 3;
  const bool has_moved = std::exchange(latest_, msn) != msn;
  const int64_t value = position_of(Psn(msn), offset_ ? offset_->most + count.least : msn);
  const Count allowed{value - count.most, value - count.least};
  const std::optional<Count> known = std::exchange(offset_, allowed);
  if (!known) return std::nullopt;
  const bool was_trusted = std::exchange(is_trusted_, is_trusted_ || has_moved);

  const bool is_low = allowed.most < known->least;
  if (!is_low && allowed.least <= known->most) {
    offset_ = {std::max(allowed.least, known->least), std::min(allowed.most, known->most)};
    return std::nullopt;
  }
  if (is_low && !was_trusted && !has_moved && ++standstills_ < telling_standstills)
    return std::nullopt;
  const Count due{known->least + count.least, known->most + count.most};
  const char* const bound = is_low ? "at least " : "at most ";
  return Due{psn_at(is_low ? due.least : due.most).value(), is_low,
             due.least == due.most ? "" : bound};
}

}  // namespace uroce::explain
