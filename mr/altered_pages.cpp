#include "mr/altered_pages.hpp"

namespace uroce::mr {

void AlteredPages::split_at(uint64_t address) {
  const auto across = runs_.upper_bound(address);
  if (across == runs_.end() || across->second.start >= address) return;
  runs_.emplace(address, across->second);
  across->second.start = address;
}

void AlteredPages::set(uint64_t start, uint64_t end, Fate fate) {
  if (start >= end) return;
  split_at(start);
  split_at(end);
  runs_.erase(runs_.upper_bound(start), runs_.upper_bound(end));
  if (fate.released_by != nullptr || fate.shift != 0) runs_.emplace(end, Run{start, fate});
}

[[gnu::cold, gnu::noinline]] Objection AlteredPages::check(Place& place, uint64_t length) {
  for (auto next = runs_.upper_bound(place.address); next != runs_.end(); ++next) {
    const Run& run = next->second;
    const uint64_t first = std::max(run.start, place.address);
    if (first - place.address >= length) break;
    if (run.fate.released_by != nullptr)
      return Refusal{
          .reason = Reason::memory_released, .actual = first, .field = run.fate.released_by};
    place.memory = this;
  }
  return std::nullopt;
}

iovec AlteredPages::locate(uint64_t address, size_t length) const {
  uint64_t shift = 0;
  if (const auto next = runs_.upper_bound(address); next != runs_.end()) {
    const auto& [end, run] = *next;
    const bool inside = run.start <= address;
    length = std::min(length, (inside ? end : run.start) - address);
    if (inside) shift = run.fate.shift;
  }
  return {reinterpret_cast<void*>(address + shift), length};
}

size_t AlteredPages::copy(Direction direction, std::span<const iovec> buffers,
                          std::span<const iovec> ranges) {
  return for_each_piece(buffers, ranges, [&](uint8_t* buffer, uint64_t address, size_t length) {
    size_t done = 0;
    while (done < length) {
      const iovec there = locate(address + done, length - done);
      const iovec here{buffer + done, there.iov_len};
      const size_t copied = space_.copy(direction, {&here, 1}, {&there, 1});
      done += copied;
      if (copied < there.iov_len) break;
    }
    return done;
  });
}

bool AlteredPages::apply(uint64_t address, const AtomicOp& op, uint64_t& original) {
  const iovec there = locate(address, sizeof original);
  return space_.apply(reinterpret_cast<uint64_t>(there.iov_base), op, original);
}

}  // namespace uroce::mr
