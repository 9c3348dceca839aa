// A program's memory as its on-demand regions see it. Like a NIC's page table, it knows which pages
// can be reached with no fault: the program tells it when they come, and before they go.
#pragma once

#include "mr/errand.hpp"
#include "mr/memory.hpp"

namespace uroce::mr {

class OnDemandMemory final : public Memory {
 public:
  // The most that one fault brings in beyond what is needed at once.
  static constexpr uint64_t most_ahead = 2U << 20;

  OnDemandMemory(Memory& space, Errands& errands);
  ~OnDemandMemory() override;

  void add(uint64_t start, uint64_t end, bool writable);
  void remove(uint64_t start, uint64_t end);
  // What must happen before `length` bytes at `address` can be reached. `ahead` more will follow.
  std::optional<Errand> missing(uint64_t address, uint64_t length, uint64_t ahead,
                                Direction direction) const;

  // A page may lose its protection between the look at it and the copy.
  size_t copy(Direction direction, std::span<const iovec> buffers,
              std::span<const iovec> ranges) override {
    return space_.copy_within_protection(direction, buffers, ranges);
  }
  bool apply(uint64_t address, const AtomicOp& op, uint64_t& original) override {
    return space_.apply(address, op, original);
  }

 private:
  struct Pages;

  Memory& space_;
  Errands& errands_;
  std::unique_ptr<Pages> pages_;
};

// The same for a place in any kind of memory.
inline std::optional<Errand> missing_pages(Place place, uint64_t length, uint64_t ahead,
                                           Direction direction) {
  if (!place.memory->is_on_demand()) return std::nullopt;
  return static_cast<const OnDemandMemory*>(place.memory)
      ->missing(place.address, length, ahead, direction);
}

}  // namespace uroce::mr
