// The pages of one region that are no longer as they were registered. A NIC would have pinned them;
// here the program says when it releases some, or where else they can be reached.
#pragma once

#include <map>

#include "common/refusal.hpp"
#include "mr/memory.hpp"

namespace uroce::mr {

// As a Memory it is the program's, with the addresses that the pages were registered at.
class AlteredPages final : public Memory {
 public:
  struct Fate {
    const char* released_by = nullptr;  // The call, as a literal.
    uint64_t shift = 0;                 // If not released: how far from its address a page is.
  };

  explicit AlteredPages(Memory& space) : space_(space) {}

  // Replaces whatever was known of the bytes from `start` to before `end`.
  void set(uint64_t start, uint64_t end, Fate fate);
  size_t runs() const { return runs_.size(); }

  // Refuses an access that touches a released page, and leads one that touches a moved page here.
  Objection check(Place& place, uint64_t length);

  size_t copy(Direction direction, std::span<const iovec> buffers,
              std::span<const iovec> ranges) override;
  bool apply(uint64_t address, const AtomicOp& op, uint64_t& original) override;

 private:
  struct Run {
    uint64_t start;
    Fate fate;
  };

  void split_at(uint64_t address);
  // Where the bytes at `address` really are, as far as they lie together.
  iovec locate(uint64_t address, size_t length) const;

  Memory& space_;
  std::map<uint64_t, Run> runs_;  // By their ends. They do not overlap.
};

}  // namespace uroce::mr
