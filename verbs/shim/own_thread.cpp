#include "verbs/shim/own_thread.hpp"

#include <link.h>

#include <csignal>
#include <span>
#include <utility>

#include "verbs/shim/libc.hpp"

namespace uroce::shim {
namespace {

// glibc keeps a thread's thread-local variables, which are the program's, in its stack.
size_t thread_local_bytes() {
  size_t total = 0;
  const auto add = [](dl_phdr_info* library, size_t, void* sum) {
    for (const auto& header : std::span(library->dlpi_phdr, library->dlpi_phnum)) {
      if (header.p_type == PT_TLS) *static_cast<size_t*>(sum) += header.p_memsz + header.p_align;
    }
    return 0;
  };
  dl_iterate_phdr(add, &total);
  return total;
}

// A process ends when glibc's count of its threads falls to 0. Ours are left out of the count.
void count_threads(int more) {
  static std::atomic<unsigned*> cache;
  if (unsigned* count = next_definition(cache, "__nptl_nthreads"))
    std::atomic_ref(*count) += static_cast<unsigned>(more);
}

}  // namespace

// With every signal blocked, so that the program's handlers run in its own threads.
// The stack is its own: in a forked child glibc would hand it, and with it the thread's id, to the
// next new thread, which TSan does not survive.
bool OwnThread::start(void* (*run)(void*), void* argument) {
  constexpr size_t own_needs = 512U << 10;
  stack_bytes_ = (thread_local_bytes() / own_needs + 2) * own_needs;
  void* stack = map_own(stack_bytes_);
  if (stack == nullptr) return false;
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstack(&attributes, stack, stack_bytes_);
  sigset_t all;
  sigset_t previous;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &previous);
  if (pthread_create(&thread_, &attributes, run, argument) == 0) {
    stack_ = stack;
    count_threads(-1);
  } else {
    kernel(SYS_munmap, stack, stack_bytes_);
  }
  pthread_sigmask(SIG_SETMASK, &previous, nullptr);
  pthread_attr_destroy(&attributes);
  return is_started();
}

// One more than its own, for inside the last thread's exit() the count is already 0.
void OwnThread::expect_end() const { count_threads(2); }

void OwnThread::join() {
  pthread_join(thread_, nullptr);
  count_threads(-1);
  kernel(SYS_munmap, std::exchange(stack_, nullptr), stack_bytes_);
}

}  // namespace uroce::shim
