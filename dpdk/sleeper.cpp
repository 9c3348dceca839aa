#include "dpdk/sleeper.hpp"

#include <sched.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include <algorithm>
#include <array>

namespace uroce::dpdk {

Sleeper::Sleeper()
    : epoll_(epoll_create1(EPOLL_CLOEXEC), "cannot create an epoll set"),
      event_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "cannot create an eventfd") {
  watch(event_.get());
}

// Since Linux 6.12 any thread may ask for a short time slice, and then preempts those with
// longer ones when it wakes. Older kernels ignore the request.
void Sleeper::prefer_prompt_wakeups() {
  struct {
    uint32_t size, policy;
    uint64_t flags;
    int32_t nice;
    uint32_t priority;
    uint64_t runtime, deadline, period;
  } attributes{};
  prctl(PR_SET_TIMERSLACK, 10'000UL);
  if (sched_getscheduler(0) != SCHED_OTHER) return;
  attributes.size = sizeof attributes;
  attributes.nice = getpriority(PRIO_PROCESS, 0);
  attributes.runtime = 100'000;
  syscall(SYS_sched_setattr, 0, &attributes, 0);
}

void Sleeper::watch(int fd) {
  epoll_event event{.events = EPOLLIN | EPOLLET, .data = {}};
  if (epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, fd, &event) != 0)
    throw_errno("cannot watch a wake-up");
}

void Sleeper::forget(int fd) { epoll_ctl(epoll_.get(), EPOLL_CTL_DEL, fd, nullptr); }

void Sleeper::sleep(Duration longest) {
  using namespace std::chrono_literals;
  std::array<epoll_event, 16> events;
  const bool endless = longest == Duration::max();
  longest = std::clamp<Duration>(longest, 0s, 1h);
  if (has_fine_timeouts_) {
    const timespec timeout{longest / 1s, (longest % 1s).count()};
    const long result = syscall(SYS_epoll_pwait2, epoll_.get(), events.data(), events.size(),
                                endless ? nullptr : &timeout, nullptr, 0);
    has_fine_timeouts_ = result >= 0 || errno == EINTR;  // Linux has it since 5.11.
  } else {
    const auto timeout = std::chrono::ceil<std::chrono::milliseconds>(longest).count();
    epoll_wait(epoll_.get(), events.data(), events.size(), static_cast<int>(timeout));
  }
  stay_awake();
}

void Sleeper::wake() {
  std::atomic_thread_fence(std::memory_order_seq_cst);
  if (asleep_.load(std::memory_order_relaxed) && asleep_.exchange(false)) {
    eventfd_write(event_.get(), 1);
  }
}

}  // namespace uroce::dpdk
