// The allocators that release pages with calls of their own, which no hook on libc sees: glibc's,
// and those of the sanitizers.
#pragma once

#include "verbs/shim/pins/span.hpp"

extern "C" void* __curbrk;  // NOLINT(bugprone-dynamic-static-initializers): it is libc's.

namespace uroce::shim {

// Where glibc's main heap ends.
inline uint64_t program_break() {
  return reinterpret_cast<uint64_t>(__atomic_load_n(&__curbrk, __ATOMIC_RELAXED));
}

// These pages are about to be registered.
void watch_heap(Span span);

}  // namespace uroce::shim
