// Runs a program's errands as its shim would, each when its time has come.
#pragma once

#include <functional>
#include <map>
#include <set>

#include "mr/on_demand_memory.hpp"
#include "tests/sim/rig/program.hpp"

namespace uroce::rig {

// As a Memory it is the program's, and throws std::logic_error if a page is touched too early.
class Pager final : public mr::Errands, private mr::Memory {
 public:
  // What a range held when it was written to its file.
  struct Persisted {
    Qpn qpn;
    uint64_t start;
    Buffer bytes;
  };

  explicit Pager(Program& program) : program_(program) {}

  // An on-demand region, with its persistence.
  mr::Region& add_region(uint64_t address, uint64_t length);
  void start(std::shared_ptr<mr::Errand> errand) override;
  Time deadline() const { return pending_.empty() ? never : pending_.begin()->first; }
  void run(Time now);
  // An access that is already under way may then touch them, so early touches pass from now on.
  void evict(uint64_t start, uint64_t end);

  std::function<Time()> next_due = [] { return Time{}; };
  bool fails_to_persist = false;
  std::vector<Persisted> persisted;

 private:
  struct Pending {
    std::shared_ptr<mr::Errand> errand;
    Buffer bytes;
  };

  size_t copy(mr::Direction direction, std::span<const iovec> buffers,
              std::span<const iovec> ranges) override;
  bool apply(uint64_t address, const mr::AtomicOp& op, uint64_t& original) override;
  void check_touch(uint64_t address, uint64_t length, mr::Direction direction) const;
  int bring_in(const ErrandOrder& order);

  Program& program_;
  mr::OnDemandMemory pages_{*this, *this};
  std::multimap<Time, Pending> pending_;
  std::set<uint64_t> readable_;  // These two are kept apart from `pages_`, which is under test.
  std::set<uint64_t> writable_;
  bool has_evicted_ = false;
};

}  // namespace uroce::rig
