// Stands in front of libc's functions, and reaches the ones behind.
#pragma once

#include <dlfcn.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>

namespace uroce::shim {

template <class Function>
Function* next_definition(std::atomic<Function*>& cache, const char* name) {
  Function* function = cache.load(std::memory_order_relaxed);
  if (function == nullptr) [[unlikely]] {
    const int saved = errno;
    function = reinterpret_cast<Function*>(dlsym(RTLD_NEXT, name));
    cache.store(function, std::memory_order_relaxed);
    errno = saved;
  }
  return function;
}

inline auto* libc_syscall() {
  static std::atomic<long (*)(long, ...)> cache;
  return next_definition(cache, "syscall");
}

// For the shim's own calls: no hook, no sanitizer and no cancellation point is in the way.
template <class... Arguments>
long kernel(long number, Arguments... arguments) {
  return libc_syscall()(number, long(arguments)...);
}

inline void close_own(int fd) {
  if (fd >= 0) kernel(SYS_close, fd);
}

// Zeroed pages, or those of a file, or null. Unlike malloc(), it is safe inside an allocator.
inline void* map_own(size_t bytes, int fd = -1) {
  const int flags = fd < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED;
  const long address = kernel(SYS_mmap, 0, bytes, PROT_READ | PROT_WRITE, flags, fd, 0);
  return address == -1 ? nullptr : reinterpret_cast<void*>(address);
}

inline int fail(int error) {
  errno = error;
  return -1;
}

struct Locked {
  explicit Locked(pthread_mutex_t& to_lock) : mutex(to_lock) { pthread_mutex_lock(&mutex); }
  Locked(const Locked&) = delete;
  ~Locked() { pthread_mutex_unlock(&mutex); }

  pthread_mutex_t& mutex;
};

// Marks a thread that may hold a lock which releasing pages takes. A signal handler that finds the
// mark must not take one.
struct Engaged {
  Engaged() { ++depth; }
  Engaged(const Engaged&) = delete;
  ~Engaged() { --depth; }

  [[gnu::tls_model("initial-exec")]] static inline thread_local unsigned depth = 0;
};

struct KeptErrno {
  ~KeptErrno() { errno = value; }

  int value = errno;
};

// A reference to a lambda. std::function would need the C++ runtime.
template <class Signature>
class Callable;

template <class Result, class... Arguments>
class Callable<Result(Arguments...)> {
 public:
  template <class Lambda>
  Callable(const Lambda& lambda)
      : lambda_(&lambda), call_([](const void* callee, Arguments... arguments) -> Result {
          return (*static_cast<const Lambda*>(callee))(arguments...);
        }) {}

  Result operator()(Arguments... arguments) const { return call_(lambda_, arguments...); }

 private:
  const void* lambda_;
  Result (*call_)(const void*, Arguments...);
};

}  // namespace uroce::shim

// The next definition is looked up as the shim loads. Later, dlsym() could be in a signal handler,
// wait for a library's constructor that waits for this thread, or clear the program's dlerror().
// NOLINTBEGIN(bugprone-macro-parentheses)
#define UROCE_HOOK_AS(Result, name, parameters, symbol)                                    \
  extern "C" [[gnu::visibility("default")]] Result hook_##name parameters __asm__(symbol); \
  static auto* next_##name() {                                                             \
    static std::atomic<decltype(hook_##name)*> cache;                                      \
    return ::uroce::shim::next_definition(cache, #name);                                   \
  }                                                                                        \
  [[gnu::constructor]] static void find_next_##name() {                                    \
    if (next_##name() == nullptr) dlerror();                                               \
  }                                                                                        \
  Result hook_##name parameters
// NOLINTEND(bugprone-macro-parentheses)

// Defines libc's `name`, in whose body next_<name>() is the definition that it hides. The label
// keeps it apart from libc's own declaration, which headers may redirect or fortify.
#define UROCE_HOOK(Result, name, parameters) UROCE_HOOK_AS(Result, name, parameters, #name)

// The same, as a symbol version that is not the default. Calls come here, but dlsym() passes it
// over. UCX and libfabric patch the function that dlsym() finds, and if that were ours they would
// miss the calls that libc makes to itself.
#define UROCE_QUIET_HOOK(Result, name, parameters)                         \
  __asm__(".symver uroce_quiet_" #name ", " #name "@" UROCE_LIBC_VERSION); \
  UROCE_HOOK_AS(Result, name, parameters, "uroce_quiet_" #name)
