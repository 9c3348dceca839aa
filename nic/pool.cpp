#include "nic/pool.hpp"

#include <algorithm>

#include "common/limits.hpp"

namespace uroce::nic {

Frame Pool::copy(Bytes bytes) {
  uint8_t* data = nullptr;
  if (bytes.size() > limits::frame_bytes || !take({&data, 1})) return {};
  std::copy(bytes.begin(), bytes.end(), data);
  return frame_at(data, static_cast<uint32_t>(bytes.size()));
}

Frame Pool::copy(const Frame& frame) {
  const Frame fresh = copy(frame.bytes());
  Frame twin = frame;
  twin.buffer = fresh.buffer;
  twin.data = fresh.data;
  return twin;
}

}  // namespace uroce::nic
