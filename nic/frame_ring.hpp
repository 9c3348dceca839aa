// A bounded queue of frames on one thread. Room is reserved before a frame is built, so that a
// full ring pauses the sender and loses nothing.
#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "nic/frame.hpp"

namespace uroce::nic {

class FrameRing {
 public:
  // `capacity` is a power of two.
  explicit FrameRing(size_t capacity) : frames_(capacity), mask_(capacity - 1), room_(capacity) {}

  bool empty() const { return head_ == tail_; }
  size_t size() const { return tail_ - head_; }
  size_t room() const { return room_; }
  // How many frames have ever come, and gone.
  uint64_t pushed() const { return tail_; }
  uint64_t popped() const { return head_; }

  void reserve() { --room_; }
  void unreserve() { ++room_; }
  Frame& push(const Frame& frame) {
    --room_;
    return frames_[tail_++ & mask_] = frame;
  }
  // The oldest frames, as far as they lie together.
  std::span<Frame> front(size_t most = max_burst) {
    const size_t start = head_ & mask_;
    return {&frames_[start], std::min({most, size(), frames_.size() - start})};
  }
  void pop(size_t count) {
    head_ += count;
    room_ += count;
  }

 private:
  std::vector<Frame> frames_;
  size_t mask_;
  size_t room_;
  uint64_t head_ = 0;
  uint64_t tail_ = 0;
};

}  // namespace uroce::nic
