#include "mr/key_table.hpp"

namespace uroce::mr {
namespace {

Refusal about(Rkey key, Reason reason, const char* field = "") {
  return {.reason = reason, .actual = raw(key), .field = field};
}

// The copy lets the usual path keep `place` in registers.
Objection check_pages(const Region& region, Place& place, uint64_t length) {
  if (region.altered == nullptr) [[likely]]
    return std::nullopt;
  Place checked = place;
  if (auto refusal = region.altered->check(checked, length)) return *refusal;
  place = checked;
  return std::nullopt;
}

void unbind(MemoryWindow& window) {
  if (window.region != nullptr) --window.region->windows;
  window.region = nullptr;
  window.bound_hook.unlink();
}

const char* objection_to_bind(const SendRequest::Bind& request, const MemoryWindow& window,
                              const Region* region, Pd pd) {
  if (window.pd != pd) return "it is in another protection domain";
  if (window.type == MemoryWindow::Type::two) {
    if (window.region != nullptr) return "a type 2 window must be invalidated first";
    if (request.length == 0) return "a type 2 window cannot be empty";
  } else if ((request.access & rights::zero_based) != 0) {
    return "a type 1 window cannot be zero-based";
  }
  if (request.length == 0) return nullptr;
  if (region == nullptr || region->pd != pd) return "its protection domain has no such region";
  if ((region->access & rights::bind) == 0) return "the region lacks IBV_ACCESS_MW_BIND";
  const bool writes = (request.access & (rights::remote_write | rights::remote_atomic)) != 0;
  if (writes && (region->access & rights::local_write) == 0) {
    return "the region lacks IBV_ACCESS_LOCAL_WRITE";
  }
  if (!region->covers(request.address, request.length)) return "it lies outside the region";
  return nullptr;
}

}  // namespace

Region* KeyTable::find_region(Rkey key) const {
  const auto found = regions_.find(key);
  return found == regions_.end() ? nullptr : found->second;
}

[[gnu::noinline]] MemoryWindow* KeyTable::find_window(Rkey key) const {
  const auto found = windows_.find(index_of(key));
  return found == windows_.end() || found->second->key != key ? nullptr : found->second;
}

void KeyTable::add(Region& region) {
  const bool is_new = regions_.emplace(region.key, &region).second;
  if (is_new && (region.access & rights::on_demand) != 0) ++on_demand_regions_;
}

void KeyTable::remove(const Region& region) {
  const bool was_there = regions_.erase(region.key) != 0;
  if (was_there && (region.access & rights::on_demand) != 0) --on_demand_regions_;
}

void KeyTable::remove(MemoryWindow& window) {
  unbind(window);
  windows_.erase(index_of(window.key));
}

[[gnu::always_inline]] inline Objection KeyTable::find_grant(Rkey key, Accessor by, Access needed,
                                                             const Grant*& grant,
                                                             const Region*& region) const {
  region = find_region(key);
  if (region != nullptr) [[likely]] {
    if (!region->valid.load(std::memory_order_relaxed)) return about(key, Reason::rkey_invalidated);
    grant = region;
  } else if (const MemoryWindow* window = find_window(key)) {
    if (window->region == nullptr) return about(key, Reason::rkey_invalidated);
    if (window->type == MemoryWindow::Type::two && window->qpn != by.qpn) {
      return about(key, Reason::pd_mismatch, "QP");
    }
    grant = window;
    region = window->region;
  } else {
    return about(key, Reason::rkey_unknown);
  }
  if (grant->pd != by.pd) return about(key, Reason::pd_mismatch, "protection domain");
  if (const Access lacking = needed & ~grant->access)
    return about(key, Reason::mr_access_denied, rights::name(lacking));
  return std::nullopt;
}

[[gnu::always_inline]] inline Objection KeyTable::check_range(const Grant& grant,
                                                              const Region& region,
                                                              uint64_t address, uint64_t length,
                                                              Place& place) const {
  if (!grant.covers(address, length)) {
    return Refusal{.reason = Reason::out_of_bounds,
                   .expected = grant.iova,
                   .actual = address,
                   .detail = grant.length,
                   .length = length};
  }
  place = grant.place_of(address);
  return check_pages(region, place, length);
}

Objection KeyTable::check_remote(Rkey key, Accessor by, uint64_t address, uint64_t length,
                                 Access right, Place& place) const {
  const Grant* grant = nullptr;
  const Region* region = nullptr;
  if (auto refusal = find_grant(key, by, right, grant, region)) return refusal;
  return check_range(*grant, *region, address, length, place);
}

[[gnu::noinline]] Objection KeyTable::check_flush(Rkey key, Accessor by, uint64_t address,
                                                  std::optional<uint64_t> length, Access needed,
                                                  std::optional<Errand>& persist) const {
  const Grant* grant = nullptr;
  const Region* region = nullptr;
  if (auto refusal = find_grant(key, by, needed, grant, region)) return refusal;
  const uint64_t bytes = length.value_or(grant->length);
  Place place;
  if (auto refusal = check_range(*grant, *region, length ? address : grant->iova, bytes, place))
    return refusal;
  if ((needed & rights::flush_persistent) == 0 || region->persister == nullptr || bytes == 0)
    return std::nullopt;
  const bool may_have_holes = !length && place.memory->is_on_demand();
  const uint64_t end = place.address + bytes;
  persist = {{may_have_holes ? ErrandOrder::Kind::persist_any : ErrandOrder::Kind::persist,
              place.address, end, end},
             region->persister};
  return std::nullopt;
}

Objection KeyTable::check_local(const Sge& sge, uint64_t offset, uint64_t length, Pd pd,
                                Access right, Place& place) const {
  const auto refuse = [&](const char* why) { return about(sge.lkey, Reason::lkey_invalid, why); };
  const Region* region = find_region(sge.lkey);
  if (region == nullptr) return refuse("no region has that key");
  if (region->pd != pd) return refuse("the region is in another protection domain");
  if ((region->access & right) != right) return refuse("the region lacks local write access");
  if (!region->covers(sge.address, sge.length)) return refuse("it reaches outside the region");
  place = region->place_of(sge.address + offset);
  return check_pages(*region, place, length);
}

Objection KeyTable::bind(const SendRequest::Bind& request, Accessor by) {
  // By index alone: libibverbs leaves a type 2 window's `rkey` field for the program to update.
  const auto found = windows_.find(index_of(request.window));
  if (found == windows_.end()) {
    return about(request.window, Reason::bind_refused, "no window has that key");
  }
  MemoryWindow& window = *found->second;
  Region* region = find_region(request.region);
  if (const char* objection = objection_to_bind(request, window, region, by.pd)) {
    return about(request.window, Reason::bind_refused, objection);
  }
  unbind(window);
  window.key = Rkey{index_of(window.key) << 8 | (raw(request.new_key) & 0xff)};
  if (request.length == 0) return std::nullopt;
  window.access = request.access & (region->access | ~rights::flush);
  window.iova = (request.access & rights::zero_based) != 0 ? 0 : request.address;
  window.length = request.length;
  window.place = region->place_of(request.address);
  window.qpn = by.qpn;
  window.region = region;
  ++region->windows;
  if (window.type == MemoryWindow::Type::two) bound_by_qp_.insert(window);
  return std::nullopt;
}

[[gnu::noinline]] Objection KeyTable::invalidate(Rkey key, Accessor by) {
  const auto refuse = [&](const char* why) { return about(key, Reason::invalidate_refused, why); };
  if (Region* region = find_region(key)) {
    if (region->pd != by.pd) return refuse("it is in another protection domain");
    if (!region->invalidatable) return refuse("it names a region of ibv_reg_mr()");
    region->valid.store(false, std::memory_order_relaxed);
    return std::nullopt;
  }
  MemoryWindow* window = find_window(key);
  if (window == nullptr) return refuse("no region or window has it");
  if (window->pd != by.pd) return refuse("it is in another protection domain");
  if (window->type == MemoryWindow::Type::one) return refuse("it names a type 1 window");
  unbind(*window);
  return std::nullopt;
}

void KeyTable::release(Qpn qpn) {
  for (auto [next, end] = bound_by_qp_.equal_range(qpn); next != end;) unbind(*next++);
}

}  // namespace uroce::mr
