// Where frames' buffers come from. Each holds limits::frame_bytes. Any thread may call a pool.
#pragma once

#include <span>
#include <vector>

#include "nic/frame.hpp"

namespace uroce::nic {

class Pool {
 public:
  Pool(const Pool&) = delete;
  virtual ~Pool() = default;

  // Fills `data`, at most max_burst, with empty buffers: all of them, or none.
  [[nodiscard]] virtual bool take(std::span<uint8_t*> data) = 0;
  virtual void free(std::span<const Frame> frames) = 0;
  // Frees received frames, but may keep some in `spare`, up to max_burst in all, as if from take().
  virtual void recycle(std::span<const Frame> frames, std::vector<uint8_t*>& /*spare*/) {
    free(frames);
  }

  void free(const Frame& frame) { free({&frame, 1}); }
  // The frame in a buffer from take().
  Frame frame_at(uint8_t* data, uint32_t length) const {
    return {data - data_offset_, data, length};
  }
  // A new frame with these bytes. It has no buffer if the pool is empty.
  Frame copy(Bytes bytes);
  // The same, with the label too.
  Frame copy(const Frame& frame);

 protected:
  // A buffer's name is the address that lies `data_offset` before its data.
  explicit Pool(size_t data_offset) : data_offset_(data_offset) {}

 private:
  size_t data_offset_;
};

}  // namespace uroce::nic
