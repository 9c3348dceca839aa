// A thread of the shim's, which the program does not notice: it takes no signal, and does not keep
// the process alive.
#pragma once

#include <pthread.h>

#include <cstddef>

namespace uroce::shim {

class OwnThread {
 public:
  // False if the process may have no more threads. `run` must not return before expect_end().
  bool start(void* (*run)(void*), void* argument);
  bool is_started() const { return stack_ != nullptr; }
  void expect_end() const;
  void join();

 private:
  pthread_t thread_{};
  void* stack_ = nullptr;
  size_t stack_bytes_ = 0;
};

}  // namespace uroce::shim
