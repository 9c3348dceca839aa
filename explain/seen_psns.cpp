#include "explain/seen_psns.hpp"

#include <algorithm>

namespace uroce::explain {

bool SeenPsns::add(Psn psn) {
  constexpr size_t most_runs = 256;
  const Position at = locate(psn);
  const auto run = std::ranges::lower_bound(runs_, at, {}, &Run::end);
  if (run == runs_.end() || at + 1 < run->first) {
    runs_.insert(run, {at, at + 1});
    if (runs_.size() > most_runs) runs_.erase(runs_.begin());
  } else if (at + 1 == run->first) {
    run->first = at;
  } else if (at != run->end) {
    return false;
  } else if (const auto next = run + 1; next != runs_.end() && next->first == at + 1) {
    run->end = next->end;
    runs_.erase(next);
  } else {
    ++run->end;
  }
  return true;
}

std::optional<uint32_t> SeenPsns::gap_before(Psn psn) const {
  const Position at = locate(psn);
  const auto next = std::ranges::lower_bound(runs_, at, {}, &Run::first);
  if (next == runs_.begin()) return std::nullopt;
  return static_cast<uint32_t>(std::max<Position>(at - std::prev(next)->end, 0));
}

}  // namespace uroce::explain
