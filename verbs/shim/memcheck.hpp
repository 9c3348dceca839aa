// Valgrind sees no store that the daemon makes, so it is told of them.
#pragma once

#include <atomic>

#include "common/bytes.hpp"

namespace uroce::shim {

struct File;

class Memcheck {
 public:
  // As a context opens. It does nothing outside Valgrind.
  static void watch(File& file);
  // A completion was polled from the context behind `fd`: all that has landed so far is defined.
  static void on_completion(int fd) {
    if (is_running_.load(std::memory_order_relaxed)) [[unlikely]]
      define_written(fd);
  }
  // For a command, whose unused fields libibverbs may leave as they are.
  static void define(Bytes bytes);

 private:
  static void define_written(int fd);

  static inline std::atomic<bool> is_running_ = false;
};

}  // namespace uroce::shim
