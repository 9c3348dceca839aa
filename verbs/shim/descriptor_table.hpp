// A pointer for each descriptor. Any may be asked about at any time, with no lock.
#pragma once

#include <algorithm>

#include "verbs/shim/libc.hpp"

namespace uroce::shim {

template <class T>
class DescriptorTable {
 public:
  T* get(int fd) const {
    const std::atomic<T*>* entry = entry_of(static_cast<unsigned>(fd));
    return entry != nullptr ? entry->load(std::memory_order_acquire) : nullptr;
  }

  T* take(int fd) {
    std::atomic<T*>* entry = entry_of(static_cast<unsigned>(fd));
    return entry != nullptr ? entry->exchange(nullptr) : nullptr;
  }

  // One thread at a time. False if the number is too high, or there is no memory.
  bool set(int fd, T* value) {
    const auto number = static_cast<unsigned>(fd);
    if (number >= blocks * per_block) return false;
    auto& block = blocks_[number / per_block];
    if (block == nullptr) block = static_cast<std::atomic<T*>*>(map_own(per_block * sizeof(void*)));
    if (block == nullptr) return false;
    block.load()[number % per_block].store(value, std::memory_order_release);
    end_ = std::max(end_.load(), number + 1);
    return true;
  }

  // No descriptor from here on has a pointer.
  unsigned end() const { return end_.load(std::memory_order_relaxed); }

 private:
  static constexpr unsigned blocks = 1024;
  static constexpr unsigned per_block = 2048;

  std::atomic<T*>* entry_of(unsigned number) const {
    if (number >= end()) return nullptr;
    std::atomic<T*>* block = blocks_[number / per_block].load(std::memory_order_acquire);
    return block != nullptr ? &block[number % per_block] : nullptr;
  }

  std::atomic<std::atomic<T*>*> blocks_[blocks]{};
  std::atomic<unsigned> end_ = 0;
};

}  // namespace uroce::shim
