// Gives the frames of a capture file, whatever its format.
#pragma once

#include <map>

#include "explain/input/formats.hpp"

namespace uroce::explain {

class Reader {
 public:
  // Throws std::invalid_argument for a file that is no capture.
  explicit Reader(Fd file);

  // The frame's bytes last until the next call. Those of several interfaces come in the order of
  // their times, as a program that captures a tap's two directions writes each in batches.
  std::optional<CapturedFrame> next();
  // Why the file ended early, or empty.
  const std::string& warning() const { return warning_; }
  // More of the file follows, which cannot be read.
  bool has_unread_rest() const { return has_unread_rest_; }

 private:
  struct Held {
    CapturedFrame frame;
    std::vector<uint8_t> bytes;
  };

  std::optional<CapturedFrame> next_in_file();
  void hold(const CapturedFrame& frame);
  bool holds_enough() const;

  std::unique_ptr<ByteSource> source_;
  std::unique_ptr<Format> format_;
  uint64_t frames_ = 0;
  uint64_t start_ = 0;
  bool has_ended_ = false;
  bool has_unread_rest_ = false;
  std::string warning_;

  uint64_t steps_back_ = 0;  // Of the clock.
  std::multimap<std::pair<uint64_t, Nanoseconds>, Held> held_;
  std::map<uint32_t, Nanoseconds> latest_;  // By interface.
  size_t held_bytes_ = 0;
  Held given_;
};

}  // namespace uroce::explain
