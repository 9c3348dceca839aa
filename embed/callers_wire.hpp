// The wire whose other end is the C API's caller, and the buffers of its frames.
#pragma once

#include <deque>
#include <memory>
#include <utility>

#include "embed/uroce.h"
#include "nic/pool.hpp"
#include "nic/wire.hpp"

namespace uroce::embed {

using Buffer = std::vector<uint8_t>;

// It grows with the frames in use, which the NIC's own queues bound.
class GrowingPool final : public nic::Pool {
 public:
  GrowingPool() : Pool(0) {}

  bool take(std::span<uint8_t*> data) override {
    for (uint8_t*& buffer : data) {
      if (free_.empty()) free_.push_back(all_.emplace_back(UROCE_MAX_FRAME).data());
      buffer = free_.back();
      free_.pop_back();
    }
    return true;
  }
  void free(std::span<const nic::Frame> frames) override {
    for (const nic::Frame& frame : frames) free_.push_back(static_cast<uint8_t*>(frame.buffer));
  }

 private:
  std::deque<Buffer> all_;
  std::vector<uint8_t*> free_;
};

class CallersWire final : public nic::Wire {
 public:
  // With this many waiting for the caller, the NIC is held up.
  static constexpr size_t most_waiting = 1024;

  explicit CallersWire(nic::Pool& pool) : pool_(pool) {}

  size_t receive(std::span<nic::Frame> frames) override {
    size_t count = 0;
    for (; count < frames.size() && !arriving.empty(); arriving.pop_front()) {
      const Buffer& bytes = arriving.front();
      uint8_t* data = nullptr;
      if (!pool_.take({&data, 1})) break;
      std::ranges::copy(bytes, data);
      frames[count++] = pool_.frame_at(data, static_cast<uint32_t>(bytes.size()));
    }
    return count;
  }

  size_t transmit(std::span<const nic::Frame> frames) override {
    frames = frames.first(std::min(frames.size(), most_waiting - leaving.size()));
    for (const nic::Frame& frame : frames)
      leaving.emplace_back(frame.data, frame.data + frame.length);
    pool_.free(frames);
    return frames.size();
  }

  std::deque<Buffer> arriving;
  std::deque<Buffer> leaving;

 private:
  nic::Pool& pool_;
};

}  // namespace uroce::embed
