// A descriptor that the shim holds for itself. The program knows nothing of it, so it may close
// that number or put a file of its own there. The descriptor survives both.
#pragma once

#include <atomic>

#include "verbs/shim/libc.hpp"

namespace uroce::shim {

class OwnDescriptor {
 public:
  // Takes `fd` over, and moves it out of the low numbers, which programs expect to get. If it
  // cannot be kept, it closes `fd` and returns false.
  bool adopt(int fd);
  void close();

  // Makes a system call whose first argument is the descriptor.
  template <class... Arguments>
  long call(long number, Arguments... arguments) const {
    return with([&](int fd) { return kernel(number, fd, arguments...); });
  }
  // The number stays the descriptor's until `use` returns.
  template <class Use>
  auto with(Use use) const {
    ++users_;
    const auto result = use(fd_.load());
    --users_;
    return result;
  }
  // For a wait that has no end. By then the number may be another file's.
  int glimpse() const { return fd_; }

  // What the hooks ask of the program's calls:
  static bool is_own(int fd);
  // It is about to put a file at `fd`. False if there is no other number to go to.
  static bool make_way(int fd);
  // Closes the descriptors from `first` to `last` but for the shim's, by calls of `close_range`.
  static int close_others(unsigned first, unsigned last,
                          Callable<int(unsigned, unsigned)> close_range);

  // Held across fork(), and so by whatever changes the set of descriptors.
  static inline pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
  // As close(), in a forked child that still holds the lock.
  void close_inherited();

 private:
  std::atomic<int> fd_ = -1;
  mutable std::atomic<unsigned> users_ = 0;
};

}  // namespace uroce::shim
