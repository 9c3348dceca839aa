// What the page draws of one flow, in bounded memory: the frames at its start, at its end and
// around each finding, and an even sample of its PSNs.
#pragma once

#include <string>
#include <vector>

#include "explain/decoder.hpp"

namespace uroce::explain {

// One frame, as an arrow of the ladder.
struct Event {
  FrameNumber frame{};
  uint64_t ordinal = 0;  // Among its flow's frames, from 1.
  Nanoseconds time = 0;
  const char* cm_name = nullptr;
  uint64_t address = 0;
  Rkey rkey{};
  Psn psn{};
  uint32_t bytes = 0;  // The payload's, or what a Read asks for.
  uint8_t opcode = 0;
  uint8_t syndrome = 0;
  bool has_headers = true;
  bool resent = false;

  static Event of(const Frame& frame, uint64_t ordinal);
  // Such as "WRITE_ONLY psn 7, 64 B".
  std::string label() const;
  // The same, with its address and rkey if it has them.
  std::string description() const;
};

struct Point {
  Nanoseconds time = 0;
  int64_t position = 0;
  FrameNumber frame{};
};

// Keeps every point, then every second one, and so on, and always the last.
class Sample {
 public:
  void add(const Point& point);
  std::vector<Point> points(size_t most) const;
  uint64_t offered() const { return offered_; }

 private:
  std::vector<Point> points_;
  Point last_;
  uint64_t offered_ = 0;
  uint64_t stride_ = 1;
};

class Timeline {
 public:
  // `budget` is shared by all flows, and pays for the frames at their starts.
  void add(const Event& event, size_t& budget);
  void pin(const Event& event) { kept_.push_back(event); }
  // Keeps the latest frames, and the next ones.
  void keep_surroundings();
  // In the capture's order. With `with_end`, the last frames too.
  std::vector<Event> events(bool with_end) const;

  Sample sent;
  Sample resent;
  Sample answered;

 private:
  std::vector<Event> kept_;
  std::vector<Event> recent_;  // A ring.
  size_t to_follow_ = 0;
};

}  // namespace uroce::explain
