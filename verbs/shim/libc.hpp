// Stands in front of libc's functions, and reaches the ones behind.
#pragma once

#include <dlfcn.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>

namespace uroce::shim {

template <class Function>
Function* next_definition(std::atomic<Function*>& cache, const char* name) {
  Function* function = cache.load(std::memory_order_relaxed);
  if (function == nullptr) {
    const int saved = errno;
    function = reinterpret_cast<Function*>(dlsym(RTLD_NEXT, name));
    cache.store(function, std::memory_order_relaxed);
    errno = saved;
  }
  return function;
}

// For the shim's own descriptors: no hook, no sanitizer and no cancellation point is in the way.
inline void close_own(int fd) {
  if (fd >= 0) syscall(SYS_close, fd);
}

inline int fail(int error) {
  errno = error;
  return -1;
}

}  // namespace uroce::shim

// Defines libc's `name`, in whose body next_<name>() is the definition that it hides. The label
// keeps it apart from libc's own declaration, which headers may redirect or fortify.
// NOLINTBEGIN(bugprone-macro-parentheses)
#define UROCE_HOOK(Result, name, parameters)                                              \
  extern "C" [[gnu::visibility("default")]] Result hook_##name parameters __asm__(#name); \
  [[maybe_unused]] static auto* next_##name() {                                           \
    static std::atomic<decltype(hook_##name)*> cache;                                     \
    return ::uroce::shim::next_definition(cache, #name);                                  \
  }                                                                                       \
  Result hook_##name parameters
// NOLINTEND(bugprone-macro-parentheses)
