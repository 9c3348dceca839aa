// The threads that run a context's errands. One always waits for the next, so a slow errand holds
// up no other. A context has none until a region needs them.
#pragma once

#include <pthread.h>

#include <atomic>
#include <cstdint>

#include "verbs/shim/own_thread.hpp"

namespace uroce::shim {

struct File;

class ErrandRunners {
 public:
  // Returns false if there is no thread, and none can start.
  bool start(File& file);
  // Waits for the errands that are under way.
  void stop();

 private:
  void add_thread();
  void serve();

  File* file_ = nullptr;
  pthread_mutex_t lock_ = PTHREAD_MUTEX_INITIALIZER;  // For the next two.
  OwnThread* threads_ = nullptr;
  uint32_t count_ = 0;
  std::atomic<uint32_t> idle_ = 0;
  std::atomic<uint32_t> taken_ = 0;  // The next errand's number.
  std::atomic<bool> stopping_ = false;
};

}  // namespace uroce::shim
