#include "mr/on_demand_memory.hpp"

#include <boost/icl/interval_set.hpp>
#include <boost/icl/right_open_interval.hpp>

#include "common/limits.hpp"

namespace uroce::mr {

struct OnDemandMemory::Pages {
  using Run = boost::icl::right_open_interval<uint64_t>;
  using Runs = boost::icl::interval_set<uint64_t, std::less, Run>;

  // Forgetting pages only costs faults.
  void keep_within_limit() {
    if (readable.iterative_size() + writable.iterative_size() <= limits::altered_runs) return;
    readable.clear();
    writable.clear();
  }

  Runs readable;
  Runs writable;
};

OnDemandMemory::OnDemandMemory(Memory& space, Errands& errands)
    : space_(space), errands_(errands), pages_(std::make_unique<Pages>()) {
  on_demand_ = true;
}

OnDemandMemory::~OnDemandMemory() = default;

void OnDemandMemory::add(uint64_t start, uint64_t end, bool writable) {
  pages_->keep_within_limit();
  pages_->readable += Pages::Run(start, end);
  if (writable) pages_->writable += Pages::Run(start, end);
}

void OnDemandMemory::remove(uint64_t start, uint64_t end) {
  pages_->readable -= Pages::Run(start, end);
  pages_->writable -= Pages::Run(start, end);
  pages_->keep_within_limit();
}

[[gnu::noinline]] std::optional<Errand> OnDemandMemory::missing(uint64_t address, uint64_t length,
                                                                uint64_t ahead,
                                                                Direction direction) const {
  const bool writes = direction == Direction::write;
  const Pages::Runs& present = writes ? pages_->writable : pages_->readable;
  const auto run = present.find(address);
  const uint64_t start = run != present.end() ? run->upper() : address;
  const uint64_t end = address + length;
  if (start >= end) return std::nullopt;
  return Errand{{writes ? ErrandOrder::Kind::write_pages : ErrandOrder::Kind::read_pages, start,
                 end, end + std::min(ahead, most_ahead)},
                &errands_};
}

}  // namespace uroce::mr
