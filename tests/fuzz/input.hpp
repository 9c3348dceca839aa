// Reads a fuzzer's input as a script. Past its end, every value is 0.
#pragma once

#include <algorithm>
#include <cstdio>
#include <cstdlib>

#include "common/bytes.hpp"

namespace uroce::fuzz {

class Input {
 public:
  Input(const uint8_t* data, size_t size) : rest_(data, size) {}

  bool empty() const { return rest_.empty(); }

  Bytes bytes(size_t most) {
    const Bytes taken = rest_.first(std::min(most, rest_.size()));
    rest_ = rest_.subspan(taken.size());
    return taken;
  }
  template <class T>
  T take() {
    T value{};
    std::ranges::copy(bytes(sizeof value), reinterpret_cast<uint8_t*>(&value));
    return value;
  }
  uint8_t byte() { return take<uint8_t>(); }
  unsigned below(size_t bound) { return static_cast<unsigned>(byte() % bound); }
  // Most inputs get the value that leads deeper, and a few get any other.
  template <class T>
  T mostly(T usual) {
    return byte() < 224 ? usual : take<T>();
  }

 private:
  Bytes rest_;
};

inline void require(bool holds, const char* promise) {
  if (holds) return;
  std::fprintf(stderr, "expected that %s\n", promise);
  std::abort();
}

}  // namespace uroce::fuzz
