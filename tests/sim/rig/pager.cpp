#include "tests/sim/rig/pager.hpp"

#include <stdexcept>

namespace uroce::rig {

mr::Region& Pager::add_region(uint64_t address, uint64_t length) {
  mr::Region& region =
      program_.add_region(address, length, all_rights | rights::on_demand, &pages_);
  region.persister = this;
  return region;
}

// Only what is in memory as a write to the file begins is sure to be in it.
void Pager::start(std::shared_ptr<mr::Errand> errand) {
  const ErrandOrder& order = errand->order;
  Buffer bytes =
      order.is_for_pages() ? Buffer() : program_.memory.get(order.start, order.end - order.start);
  pending_.emplace(next_due(), Pending{std::move(errand), std::move(bytes)});
}

void Pager::run(Time now) {
  for (size_t left = pending_.size(); left != 0 && deadline() <= now; --left) {
    auto [errand, bytes] = std::move(pending_.extract(pending_.begin()).mapped());
    const ErrandOrder& order = errand->order;
    const int error = order.is_for_pages() ? bring_in(order) : fails_to_persist ? EIO : 0;
    if (!order.is_for_pages() && error == 0)
      persisted.push_back({errand->qpn, order.start, std::move(bytes)});
    program_.resume(*errand, error);
  }
}

int Pager::bring_in(const ErrandOrder& order) {
  constexpr uint64_t page = FakeMemory::page;
  const bool writes = order.kind == ErrandOrder::Kind::write_pages;
  for (const uint64_t end : {order.wanted_end, order.end}) {
    if (program_.memory.reachable(order.start, end - order.start) != end - order.start) continue;
    const uint64_t first = order.start / page, after_last = (end + page - 1) / page;
    pages_.add(first * page, after_last * page, writes);
    for (uint64_t number = first; number < after_last; ++number) {
      readable_.insert(number);
      if (writes) writable_.insert(number);
    }
    return 0;
  }
  return EFAULT;
}

void Pager::evict(uint64_t start, uint64_t end) {
  pages_.remove(start, end);
  has_evicted_ = true;
}

void Pager::check_touch(uint64_t address, uint64_t length, mr::Direction direction) const {
  const std::set<uint64_t>& present = direction == mr::Direction::write ? writable_ : readable_;
  for (uint64_t at = address; !has_evicted_ && at < address + length;
       at += FakeMemory::page - at % FakeMemory::page) {
    if (!present.contains(at / FakeMemory::page))
      throw std::logic_error("an lcore touched an on-demand page that was not there");
  }
}

size_t Pager::copy(mr::Direction direction, std::span<const iovec> buffers,
                   std::span<const iovec> ranges) {
  for (const iovec& range : ranges)
    check_touch(reinterpret_cast<uint64_t>(range.iov_base), range.iov_len, direction);
  return program_.memory.copy(direction, buffers, ranges);
}

bool Pager::apply(uint64_t address, const mr::AtomicOp& op, uint64_t& original) {
  check_touch(address, sizeof original, mr::Direction::write);
  return program_.memory.apply(address, op, original);
}

}  // namespace uroce::rig
