// What the page draws of one flow, in bounded memory: the frames at its start, at its end and
// around each finding, an even sample of its PSNs, and its traffic over time.
#pragma once

#include <string>
#include <vector>

#include "explain/input/decoder.hpp"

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
  uint32_t msn = 0;
  uint8_t opcode = 0;
  uint8_t syndrome = 0;
  bool has_headers = true;
  bool ack_request = false;
  bool resent = false;
  std::shared_ptr<const Headers> headers{};

  static Event of(const Frame& frame, uint64_t ordinal);
  // Such as "WRITE_ONLY psn 7, 64 B".
  std::string label() const;
  // The same, with its address and rkey if it has them.
  std::string description() const;
  // Such as "AckReq" or "MSN 3", or empty.
  std::string flags() const;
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

// Sums over equal stretches of time, which grow so that there are never many.
class Histogram {
 public:
  struct Bin {
    int64_t index = 0;  // It starts at this many times the width.
    uint64_t sum = 0;
  };

  void add(Nanoseconds time, uint64_t amount);
  // The same, with at most this many bins from the first to the last.
  Histogram within(int64_t bins) const;
  Nanoseconds width() const { return Nanoseconds{1} << shift_; }
  const std::vector<Bin>& bins() const { return bins_; }  // Those that are not empty.

 private:
  void widen();

  std::vector<Bin> bins_;
  int shift_ = 10;
};

class Timeline {
 public:
  // `budget` is shared by all flows, and pays for the frames at their starts.
  void add(const Event& event, size_t& budget);
  void pin(const Event& event) { kept_.push_back(event); }
  // Keeps the latest frames, and the next ones.
  void keep_surroundings();
  // In the capture's order.
  std::vector<Event> events() const;

  Sample sent;
  Sample resent;
  Sample answered;
  Histogram bytes;  // Of payload, as often as it was sent.
  Histogram cnps;

 private:
  std::vector<Event> kept_;
  std::vector<Event> recent_;  // A ring.
  size_t to_follow_ = 0;
};

}  // namespace uroce::explain
