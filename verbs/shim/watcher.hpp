// The thread that a verbs context adds to its program.
#pragma once

#include <pthread.h>
#include <sys/types.h>

#include <atomic>

#include "verbs/shim/own_thread.hpp"

namespace uroce::shim {

struct File;

class Watcher {
 public:
  // Returns the thread's id, or 0 if the process may have no more threads.
  pid_t start(File& file);
  // Also ends the connection to the daemon.
  void stop();

 private:
  void watch();
  void flush_until_stopped();

  File* file_ = nullptr;
  OwnThread thread_{};
  std::atomic<pid_t> id_ = 0;
  std::atomic<bool> stopping_ = false;
};

}  // namespace uroce::shim
