// Ethernet's pause frames: PFC's, for some priorities, and the older kind, for the whole link.
#pragma once

#include "explain/findings.hpp"

namespace uroce::explain {

class Pauses {
 public:
  static constexpr uint8_t whole_link = 8;

  // One port's frames about one priority.
  struct Tally {
    Mac sender{};
    uint8_t priority = 0;
    uint64_t pauses = 0;
    uint64_t resumes = 0;
    uint64_t quanta = 0;  // Asked for in all. One is the time of 512 bits.
    Event first{};
    Nanoseconds latest = 0;

    uint64_t run = 0;  // Pauses with no resume and no calm between them.
    Event run_start{};
  };

  // The record is a MAC control frame. Returns false if it is no pause frame.
  bool take(const Record& record, Findings& findings);
  void finish(Findings& findings);

  uint64_t frames() const { return frames_; }
  const auto& tallies() const { return tallies_; }
  const Histogram& over_time() const { return over_time_; }

 private:
  void count(const Record& record, uint8_t priority, uint16_t quanta, Findings& findings);
  static void end_run(Tally& tally, Findings& findings);

  std::map<std::pair<std::array<uint8_t, 6>, uint8_t>, Tally> tallies_;
  Histogram over_time_;
  uint64_t frames_ = 0;
};

}  // namespace uroce::explain
