// syscall(), by which runtimes and allocators pass libc's other functions by.
#include "verbs/shim/process.hpp"
#include "verbs/shim/system_calls.hpp"

using namespace uroce::shim;

[[gnu::constructor]] static void find_syscall() { libc_syscall(); }

// On both x86-64 and arm64, Linux passes variadic integers as it does named ones.
UROCE_QUIET_HOOK(long, syscall, (long number, long a, long b, long c, long d, long e, long f)) {
  const auto call = [&] { return SystemCall{number, {a, b, c, d, e, f}}; };
  switch (number) {
    case SYS_close:
    case SYS_close_range:
    case SYS_dup:
#ifdef SYS_dup2
    case SYS_dup2:
#endif
    case SYS_dup3:
    case SYS_fcntl: return around_descriptor_call(call());
    case SYS_brk:
    case SYS_madvise:
    case SYS_mmap:
    case SYS_mprotect:
    case SYS_mremap:
    case SYS_munmap:
    case SYS_pkey_mprotect:
    case SYS_remap_file_pages:
    case SYS_shmat:
    case SYS_shmdt: return around_mapping_call(call(), call());
    case SYS_prctl: note_prctl(a, b); break;
    default: break;
  }
  return kernel(number, a, b, c, d, e, f);
}
