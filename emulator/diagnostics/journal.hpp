// The incidents that `uroce why` shows. Repeats merge, and each reason keeps its first few
// entries beside its latest, so that no flood pushes a first cause out.
#pragma once

#include <deque>
#include <map>
#include <vector>

#include "explain/sentences.hpp"
#include "nic/reporter.hpp"

namespace uroce::emulator {

class Journal {
 public:
  using WallTime = std::chrono::system_clock::time_point;

  // None for what befalls the daemon itself, such as a program that is not let in.
  using Source = std::optional<unsigned>;
  struct Entry {
    Source device;
    Incident incident;  // The first of its repeats.
    WallTime first;
    WallTime last;
    uint64_t count;
    uint64_t order;
  };

  explicit Journal(std::function<explain::Surroundings(Source)> surroundings)
      : surroundings_(std::move(surroundings)) {}

  // For incidents that an lcore has already counted.
  void record(Source device, const Incident& incident);
  // For those of the control thread. `count` is how many frames or verbs it stands for.
  void report(Source device, const Incident& incident, uint64_t count = 1);

  nic::ReasonCounts counts(Source device) const;
  bool has_entries() const { return !shelves_.empty(); }
  // Oldest first, by their latest repeat.
  std::vector<Entry> entries() const;
  // Those of one device, or with none, all.
  void clear(std::optional<unsigned> device);

 private:
  struct Shelf {
    std::deque<Entry> entries;
    WallTime log_period_start{};
    unsigned logged = 0;
  };

  void log(Shelf& shelf, Source device, const Incident& incident, WallTime now);

  std::function<explain::Surroundings(Source)> surroundings_;
  // By device, reason, fatal and uid.
  std::map<std::tuple<Source, Reason, bool, uint32_t>, Shelf> shelves_;
  std::map<Source, nic::ReasonCounts> counts_;
  uint64_t order_ = 0;
};

}  // namespace uroce::emulator
