// A copy of this process, with the same addresses, that stands in for a verbs program.
#pragma once

#include <sys/prctl.h>
#include <sys/wait.h>

#include <csignal>
#include <functional>

#include "common/fd.hpp"

namespace uroce::bench {

// It runs `body`, and then holds its memory until this object or its parent ends.
class Child {
 public:
  explicit Child(const std::function<void()>& body = [] {}) {
    const pid_t parent = getpid();
    pid_ = fork();
    if (pid_ < 0) throw_errno("cannot fork");
    if (pid_ != 0) return;
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || getppid() != parent) _exit(1);
    body();
    for (;;) pause();
  }
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child() {
    kill(pid_, SIGKILL);
    waitpid(pid_, nullptr, 0);
  }

  pid_t pid() const { return pid_; }

 private:
  pid_t pid_;
};

}  // namespace uroce::bench
