// The source of every choice in a run. The standard distributions differ between libraries, and
// a seed must replay on any machine, so they are not used.
#pragma once

#include <initializer_list>
#include <random>

#include "common/ids.hpp"

namespace uroce::sim {

class Random {
 public:
  explicit Random(uint64_t seed) : engine_(seed) {}

  uint64_t next() { return engine_(); }
  uint32_t below(uint64_t bound) { return static_cast<uint32_t>(next() % bound); }
  uint32_t between(uint32_t least, uint32_t most) { return least + below(most - least + 1); }
  bool percent(unsigned chance) { return chance != 0 && below(100) < chance; }
  Duration up_to(Duration most) { return Duration(next() % (most.count() + 1)); }

  template <class T>
  T pick(std::initializer_list<T> choices) {
    return choices.begin()[below(choices.size())];
  }

 private:
  std::mt19937_64 engine_;
};

}  // namespace uroce::sim
