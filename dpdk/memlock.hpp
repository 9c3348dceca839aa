// How much memory this process may lock, as a port's rings and a NIC's buffers are.
#pragma once

#include <sys/mman.h>
#include <sys/resource.h>

namespace uroce::dpdk {

constexpr const char* where_memlock_is_set =
    "with memlock in /etc/security/limits.conf, systemd's LimitMEMLOCK or Docker's --ulimit.";

// Raises the soft limit to the hard one, and returns it in bytes.
inline size_t raise_memlock_limit() {
  rlimit limit{};
  getrlimit(RLIMIT_MEMLOCK, &limit);
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_MEMLOCK, &limit);
  return limit.rlim_cur;
}

// It tries, since CAP_IPC_LOCK lifts the limit, though not in a user namespace.
inline bool can_lock(size_t bytes) {
  raise_memlock_limit();
  void* probe = mmap(nullptr, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_LOCKED, -1, 0);
  return probe != MAP_FAILED && munmap(probe, bytes) == 0;
}

}  // namespace uroce::dpdk
