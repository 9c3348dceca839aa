#include "dpdk/scheduling.hpp"

#include <sched.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdint>
#include <fstream>

namespace uroce::dpdk {
namespace {

// A thread that has had its fair share of a CPU preempts nobody when it wakes, and waits for the
// next tick. Beside one spinning program that share is a half; with this value it is nine tenths.
constexpr int favoured_nice = -10;

// Where the kernel groups threads by session, a thread's nice value counts only within its own.
// A session that another process leads is not ours to change.
void raise_session(int nice) {
  if (getsid(0) == getpid()) std::ofstream("/proc/self/autogroup") << nice;
}

// It takes CAP_SYS_NICE or RLIMIT_NICE, and the limit may allow only a part.
void raise_priority() {
  for (int nice = favoured_nice; nice < 0; ++nice) {
    if (setpriority(PRIO_PROCESS, 0, nice) == 0) return raise_session(nice);
  }
}

// Since Linux 6.12 any thread may ask for a short time slice, and then preempts those with
// longer ones when it wakes. Older kernels ignore the request.
void shorten_time_slice() {
  struct {
    uint32_t size, policy;
    uint64_t flags;
    int32_t nice;
    uint32_t priority;
    uint64_t runtime, deadline, period;
  } attributes{};
  attributes.size = sizeof attributes;
  attributes.nice = getpriority(PRIO_PROCESS, 0);
  attributes.runtime = 100'000;
  syscall(SYS_sched_setattr, 0, &attributes, 0);
}

}  // namespace

void prefer_prompt_wakeups() {
  if (sched_getscheduler(0) != SCHED_OTHER) return;
  if (getpriority(PRIO_PROCESS, 0) == 0) raise_priority();
  shorten_time_slice();
}

}  // namespace uroce::dpdk
