// Walks a work request's scatter-gather list.
#pragma once

#include "mr/key_table.hpp"
#include "mr/on_demand_memory.hpp"

namespace uroce::mr {

inline uint64_t total_length(std::span<const Sge> sges) {
  uint64_t total = 0;
  for (const Sge& sge : sges) total += sge.length;
  return total;
}

// Calls `visit(place, done, length)` for each piece of the `length` bytes that start `offset`
// bytes into the list. Keys are checked on every walk, as a region may go away at any time.
template <class Visit>
Objection walk(const KeyTable& keys, Pd pd, Access right, std::span<const Sge> sges,
               uint64_t offset, size_t length, Visit visit) {
  size_t done = 0;
  for (const Sge& sge : sges) {
    if (done == length) break;
    if (offset >= sge.length) {
      offset -= sge.length;
      continue;
    }
    const size_t piece = std::min<size_t>(sge.length - offset, length - done);
    Place place;
    if (auto refusal = keys.check_local(sge, offset, piece, pd, right, place)) return refusal;
    visit(place, done, piece);
    done += piece;
    offset = 0;
  }
  return std::nullopt;
}

// The first errand that those bytes wait for. `ahead` more will follow. What is wrong with the list
// is left for the walk that copies.
inline std::optional<Errand> missing_pages(const KeyTable& keys, Pd pd, Direction direction,
                                           std::span<const Sge> sges, uint64_t offset,
                                           size_t length, size_t ahead) {
  std::optional<Errand> first;
  walk(keys, pd, direction == Direction::write ? rights::local_write : 0, sges, offset,
       length + ahead, [&](Place place, size_t done, size_t piece) {
         if (first || done >= length) return;
         const size_t needed = std::min(piece, length - done);
         first = missing_pages(place, needed, piece - needed, direction);
       });
  return first;
}

}  // namespace uroce::mr
