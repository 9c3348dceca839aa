// Regions and windows by key, and the check that every access to them passes.
#pragma once

#include <atomic>
#include <boost/intrusive/set.hpp>
#include <memory>
#include <unordered_map>

#include "common/refusal.hpp"
#include "common/rings.hpp"
#include "mr/altered_pages.hpp"
#include "mr/errand.hpp"
#include "mr/id_map.hpp"

namespace uroce::mr {

// What a key allows: `length` bytes that peers call `iova`, and that really lie at `place`.
struct Grant {
  Rkey key{};
  Pd pd{};
  Access access = 0;
  uint64_t iova = 0;
  uint64_t length = 0;
  Place place{};

  // Written so that no sum can overflow.
  bool covers(uint64_t address, uint64_t bytes) const {
    return address >= iova && bytes <= length && address - iova <= length - bytes;
  }
  Place place_of(uint64_t address) const {
    return {place.memory, place.address + (address - iova)};
  }
};

struct Region : Grant {
  bool invalidatable = false;      // Static regions are; those of ibv_reg_mr are not.
  std::atomic<bool> valid = true;  // Lcores share static regions.
  uint32_t windows = 0;
  std::unique_ptr<AlteredPages> altered{};  // Null while all pages are as they were registered.
  Errands* persister = nullptr;             // Null if it can have no file behind it.
};

struct MemoryWindow : Grant {
  enum class Type : uint8_t { one = 1, two = 2 };

  Type type = Type::one;
  Region* region = nullptr;  // Null while unbound.
  Qpn qpn{};                 // A type 2 window serves only the QP that bound it.
  // Linked while a type 2 window is bound.
  boost::intrusive::set_member_hook<boost::intrusive::link_mode<boost::intrusive::auto_unlink>>
      bound_hook{};
};

// The QP through which memory is reached.
struct Accessor {
  Pd pd{};
  Qpn qpn{};
};

// One client's keys, or those of the static regions. It does not own what it lists.
class KeyTable {
 public:
  void add(Region& region);
  void add(MemoryWindow& window) { windows_.emplace(index_of(window.key), &window); }
  void remove(const Region& region);
  void remove(MemoryWindow& window);

  // Checks a peer's access, and sets `place`.
  Objection check_remote(Rkey key, Accessor by, uint64_t address, uint64_t length, Access right,
                         Place& place) const;
  // Checks a Flush with these rights, of that range or else of all that the key covers. Sets
  // `persist` if the bytes must go to a file.
  Objection check_flush(Rkey key, Accessor by, uint64_t address, std::optional<uint64_t> length,
                        Access needed, std::optional<Errand>& persist) const;
  // Checks an SGE, and sets `place` to that of the `length` bytes at `offset` in it. `right` is
  // local write access, or none.
  Objection check_local(const Sge& sge, uint64_t offset, uint64_t length, Pd pd, Access right,
                        Place& place) const;

  bool has_on_demand_regions() const { return on_demand_regions_ != 0; }

  Objection bind(const SendRequest::Bind& request, Accessor by);
  Objection invalidate(Rkey key, Accessor by);
  // Unbinds the type 2 windows of a QP that goes away.
  void release(Qpn qpn);

  // A key's top 24 bits name its object; a window's owner sets the low 8.
  static uint32_t index_of(Rkey key) { return raw(key) >> 8; }

 private:
  struct QpnOf {
    using type = Qpn;
    Qpn operator()(const MemoryWindow& window) const { return window.qpn; }
  };

  Region* find_region(Rkey key) const;
  MemoryWindow* find_window(Rkey key) const;
  Objection find_grant(Rkey key, Accessor by, Access needed, const Grant*& grant,
                       const Region*& region) const;
  Objection check_range(const Grant& grant, const Region& region, uint64_t address, uint64_t length,
                        Place& place) const;

  IdMap<Rkey, Region> regions_;
  size_t on_demand_regions_ = 0;
  std::unordered_map<uint32_t, MemoryWindow*> windows_;
  // Intrusive, since a bind is on the data path.
  boost::intrusive::multiset<
      MemoryWindow,
      boost::intrusive::member_hook<MemoryWindow, decltype(MemoryWindow::bound_hook),
                                    &MemoryWindow::bound_hook>,
      boost::intrusive::key_of_value<QpnOf>, boost::intrusive::constant_time_size<false>>
      bound_by_qp_;
};

}  // namespace uroce::mr
