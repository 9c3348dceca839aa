#include "explain/seen_psns.hpp"

#include <algorithm>

namespace uroce::explain {

int64_t SeenPsns::locate(Psn psn) const {
  const int64_t end = runs_.empty() ? 0 : runs_.back().end;
  const uint32_t ahead = psn.since(Psn(static_cast<uint32_t>(end)));
  return end + ahead - (ahead < (1U << 23) ? 0 : 1U << 24);
}

bool SeenPsns::add(Psn psn) {
  constexpr size_t most_runs = 256;
  const int64_t at = locate(psn);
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
  const int64_t at = locate(psn);
  const auto next = std::ranges::lower_bound(runs_, at, {}, &Run::first);
  if (next == runs_.begin()) return std::nullopt;
  return static_cast<uint32_t>(std::max<int64_t>(at - std::prev(next)->end, 0));
}

}  // namespace uroce::explain
