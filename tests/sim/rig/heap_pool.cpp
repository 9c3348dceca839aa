#include "tests/sim/rig/heap_pool.hpp"

#include <algorithm>
#include <cstring>
#include <stdexcept>

#include "common/limits.hpp"

namespace uroce::rig {

uint8_t* HeapPool::lend(size_t bytes) {
  auto buffer = std::make_unique_for_overwrite<uint8_t[]>(bytes);
  uint8_t* const data = buffer.get();
  lent_.emplace(data, std::move(buffer));
  return data;
}

bool HeapPool::take(std::span<uint8_t*> data) {
  if (data.size() > nic::max_burst) throw std::logic_error("more than a burst of buffers is taken");
  if (data.size() > room) return false;
  room -= data.size();
  for (uint8_t*& buffer : data) buffer = lend(limits::frame_bytes);
  return true;
}

void HeapPool::free(std::span<const nic::Frame> frames) {
  for (const nic::Frame& frame : frames) {
    const auto found = lent_.find(frame.buffer);
    if (found == lent_.end()) throw std::logic_error("a buffer came back twice");
    explicit_bzero(frame.data, frame.length);  // So that a later use shows without ASan too.
    lent_.erase(found);
  }
}

nic::Frame HeapPool::received(Bytes bytes) {
  uint8_t* const data = lend(bytes.size());
  std::ranges::copy(bytes, data);
  return frame_at(data, static_cast<uint32_t>(bytes.size()));
}

}  // namespace uroce::rig
