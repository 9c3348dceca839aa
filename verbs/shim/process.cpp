#include "verbs/shim/process.hpp"

#include <fcntl.h>
#include <link.h>
#include <linux/capability.h>
#include <sys/prctl.h>

#include <cstdarg>
#include <cstring>
#include <new>

#include "verbs/shim/libc.hpp"

namespace uroce::shim {
namespace {

std::atomic<pid_t> owner = 0;
std::atomic<bool>* is_same_memory = nullptr;  // In a page that a fork leaves empty.
void (*on_unseen_fork)() = nullptr;
std::atomic<uint64_t> number = 0;
std::atomic<pid_t> has_own_tracer = 0;  // The pid, as a forked child does not inherit a tracer.
pthread_mutex_t dumpable_lock = PTHREAD_MUTEX_INITIALIZER;

// The thread's, since the process's goes with its main thread.
int open_memory_file() {
  return static_cast<int>(
      kernel(SYS_openat, AT_FDCWD, "/proc/thread-self/mem", O_RDWR | O_CLOEXEC));
}

}  // namespace

void claim_process(void (*forked)()) {
  on_unseen_fork = forked;
  void* page = map_own(sizeof *is_same_memory);
  if (page != nullptr && kernel(SYS_madvise, page, 1, MADV_WIPEONFORK) == 0)
    is_same_memory = new (page) std::atomic<bool>(true);
  owner = getpid();
}

void renew_process() {
  owner = getpid();
  if (is_same_memory != nullptr) *is_same_memory = true;
  number = 0;
  dumpable_lock = PTHREAD_MUTEX_INITIALIZER;
}

uint64_t process_number() {
  uint64_t none = 0;
  uint64_t random = 0;
  if (number == 0 && getentropy(&random, sizeof random) == 0)
    number.compare_exchange_strong(none, random);
  return number;
}

bool is_borrowed() {
  if (is_same_memory != nullptr && !*is_same_memory && !is_same_memory->exchange(true))
    on_unseen_fork();
  return getpid() != owner;
}

// While a process is not dumpable, as after setuid(), the file is root's. Once it is open it stays
// of use.
int open_own_memory() {
  const Locked lock(dumpable_lock);
  const int file = open_memory_file();
  if (file >= 0 || errno != EACCES || kernel(SYS_prctl, PR_GET_DUMPABLE) == 1) return file;
  kernel(SYS_prctl, PR_SET_DUMPABLE, 1);
  const int opened = open_memory_file();
  kernel(SYS_prctl, PR_SET_DUMPABLE, 0);
  return opened;
}

void admit_tracer(pid_t daemon) {
  if (has_own_tracer != getpid()) kernel(SYS_prctl, PR_SET_PTRACER, daemon, 0, 0, 0);
}

void note_prctl(long option, long argument) {
  if (static_cast<int>(option) == PR_SET_PTRACER) has_own_tracer = argument != 0 ? getpid() : 0;
}

bool has_net_raw() {
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
  __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3]{};
  return kernel(SYS_capget, &header, sets) == 0 &&
         (sets[0].effective & CAP_TO_MASK(CAP_NET_RAW)) != 0;
}

bool has_library(const char* part) {
  const auto matches = [](dl_phdr_info* library, size_t, void* wanted) {
    return std::strstr(library->dlpi_name, static_cast<const char*>(wanted)) != nullptr ? 1 : 0;
  };
  return dl_iterate_phdr(matches, const_cast<char*>(part)) != 0;
}

}  // namespace uroce::shim

UROCE_HOOK(int, prctl, (int option, ...)) {
  va_list list;
  va_start(list, option);
  long arguments[4];
  for (long& argument : arguments) argument = va_arg(list, long);
  va_end(list);
  uroce::shim::note_prctl(option, arguments[0]);
  return next_prctl()(option, arguments[0], arguments[1], arguments[2], arguments[3]);
}
