// A bounded queue of frames on one lcore: its TX ring, and the ring that loops frames back.
// Room is reserved before a frame is built, so that a full ring pauses the sender and loses
// nothing.
#pragma once

#include <algorithm>
#include <vector>

#include "dpdk/pool.hpp"

namespace uroce::dpdk {

class FrameRing {
 public:
  // `capacity` is a power of two.
  explicit FrameRing(size_t capacity) : frames_(capacity), mask_(capacity - 1), room_(capacity) {}

  bool empty() const { return head_ == tail_; }
  size_t size() const { return tail_ - head_; }
  size_t room() const { return room_; }

  void reserve() { --room_; }
  void unreserve() { ++room_; }
  // Field by field: a wide copy of what was just written in parts stalls the CPU.
  void push(const Buffer& frame) {
    Buffer& slot = frames_[tail_++ & mask_];
    --room_;
    slot.mbuf = frame.mbuf;
    slot.data = frame.data;
    slot.length = frame.length;
  }

  // The oldest frames, as far as they lie together.
  std::span<const Buffer> front(size_t most = Pool::max_burst) const {
    const size_t start = head_ & mask_;
    return {&frames_[start], std::min({most, size(), frames_.size() - start})};
  }
  void pop(size_t count) {
    head_ += count;
    room_ += count;
  }

 private:
  std::vector<Buffer> frames_;
  size_t mask_;
  size_t room_;
  size_t head_ = 0;
  size_t tail_ = 0;
};

}  // namespace uroce::dpdk
