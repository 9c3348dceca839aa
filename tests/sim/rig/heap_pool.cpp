#include "tests/sim/rig/heap_pool.hpp"

#include <algorithm>
#include <cstring>
#include <stdexcept>
#include <utility>

#include "common/limits.hpp"

#if __has_include(<sanitizer/asan_interface.h>)
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(address, size)
#define ASAN_UNPOISON_MEMORY_REGION(address, size)
#endif

namespace uroce::rig {

uint8_t* HeapPool::lend(size_t bytes) {
  if (bytes > sizeof(Slot::data)) throw std::length_error("a frame does not fit its buffer");
  if (free_.empty()) {
    free_.push_back(slots_.emplace_back(std::make_unique_for_overwrite<Slot>()).get());
    ASAN_POISON_MEMORY_REGION(free_.back()->data.data(), sizeof(Slot::data));
  }
  Slot& slot = *free_.back();
  free_.pop_back();
  slot.is_lent = true;
  ASAN_UNPOISON_MEMORY_REGION(slot.data.data(), bytes);
  return slot.data.data();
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
    auto* const slot = static_cast<Slot*>(frame.buffer);
    if (!std::exchange(slot->is_lent, false)) throw std::logic_error("a buffer came back twice");
    std::memset(frame.data, 0xdd, frame.length);  // So that a later use shows without ASan too.
    ASAN_POISON_MEMORY_REGION(slot->data.data(), sizeof(Slot::data));
    free_.push_back(slot);
  }
}

nic::Frame HeapPool::received(Bytes bytes) {
  uint8_t* const data = lend(bytes.size());
  std::ranges::copy(bytes, data);
  return frame_at(data, static_cast<uint32_t>(bytes.size()));
}

}  // namespace uroce::rig
