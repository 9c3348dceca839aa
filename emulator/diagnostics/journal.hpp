// The incidents that `uroce why` shows. Repeats merge, and each reason keeps its first few
// entries beside its latest, so that no flood pushes a first cause out.
#pragma once

#include <deque>
#include <map>
#include <vector>

#include "emulator/lcore/reporter.hpp"
#include "explain/sentences.hpp"

namespace uroce::emulator {

class Journal {
 public:
  using WallTime = std::chrono::system_clock::time_point;

  struct Entry {
    Incident incident;  // The first of its repeats.
    WallTime first;
    WallTime last;
    uint64_t count;
    uint64_t order;
  };

  explicit Journal(std::function<explain::Surroundings()> surroundings)
      : surroundings_(std::move(surroundings)) {}

  // For incidents that an lcore has already counted.
  void record(const Incident& incident);
  // For those of the control thread. `count` is how many frames or verbs it stands for.
  void report(const Incident& incident, uint64_t count = 1);

  const ReasonCounts& counts() const { return counts_; }
  bool has_entries() const { return !shelves_.empty(); }
  // Oldest first, by their latest repeat.
  std::vector<Entry> entries() const;
  void clear() { shelves_.clear(); }

 private:
  struct Shelf {
    std::deque<Entry> entries;
    WallTime log_period_start{};
    unsigned logged = 0;
  };

  void log(Shelf& shelf, const Incident& incident, WallTime now);

  std::function<explain::Surroundings()> surroundings_;
  std::map<std::tuple<Reason, bool, uint32_t>, Shelf> shelves_;  // By reason, fatal and uid.
  ReasonCounts counts_{};
  uint64_t order_ = 0;
};

}  // namespace uroce::emulator
