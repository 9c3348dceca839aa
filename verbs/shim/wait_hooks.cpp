// Keeps an adopted daemon out of the calls that wait for any child. A container's first shell
// adopts the daemon that `uroce env` starts, and so does the program that the shell then becomes.
// That daemon lasts as long as the program, which would wait for it for ever.
#include <dirent.h>
#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <string_view>

#include "verbs/shim/libc.hpp"

namespace uroce::shim {
namespace {

using ProcText = std::array<char, 64>;

// The start of FOLDER/NUMBER/FILE. Nothing here allocates, as programs wait in signal handlers.
std::string_view read_numbered(const char* folder, std::string_view number, const char* file,
                               ProcText& text) {
  ProcText path{};
  stpcpy(std::copy(number.begin(), number.end(), stpcpy(path.data(), folder)), file);
  const auto fd = static_cast<int>(kernel(SYS_openat, AT_FDCWD, path.data(), O_RDONLY | O_CLOEXEC));
  const long size = kernel(SYS_read, fd, text.data(), text.size());
  close_own(fd);
  return {text.data(), static_cast<size_t>(std::max(size, 0L))};
}

bool is_on_demand_daemon(std::string_view pid) {
  using namespace std::string_view_literals;
  ProcText text;
  return read_numbered("/proc/", pid, "/cmdline", text)
      .starts_with("uroce\0serve\0--on-demand\0"sv);
}

struct ChildCount {
  void add_those_of(const char* thread) {
    ProcText text;
    std::string_view pids = read_numbered("/proc/self/task/", thread, "/children", text);
    has_others |= pids.size() == text.size();
    for (size_t end = 0; !has_others && (end = pids.find(' ')) != std::string_view::npos;
         pids.remove_prefix(end + 1)) {
      (is_on_demand_daemon({pids.data(), end}) ? has_daemon : has_others) = true;
    }
  }

  bool has_daemon = false;
  bool has_others = false;
};

bool adopts_orphans() {
  int is_subreaper = 0;
  kernel(SYS_prctl, PR_GET_CHILD_SUBREAPER, &is_subreaper);
  return is_subreaper != 0 || getpid() == 1;
}

// A caller that asks for every kind of child, as a debugger does, gets the truth.
bool only_daemons_are_left(int options) {
  const KeptErrno kept;
  if ((options & (__WALL | __WCLONE)) != 0 || !adopts_orphans()) return false;
  const auto threads = static_cast<int>(
      kernel(SYS_openat, AT_FDCWD, "/proc/self/task", O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  ChildCount children;
  alignas(dirent64) std::array<char, 512> entries;
  for (long size = 0;
       !children.has_others &&
       (size = kernel(SYS_getdents64, threads, entries.data(), entries.size())) > 0;) {
    for (long at = 0; at < size;) {
      const auto* entry = reinterpret_cast<const dirent64*>(&entries[at]);
      if (entry->d_name[0] != '.') children.add_those_of(entry->d_name);
      at += entry->d_reclen;
    }
  }
  close_own(threads);
  return children.has_daemon && !children.has_others;
}

}  // namespace
}  // namespace uroce::shim

using uroce::shim::fail;
using uroce::shim::only_daemons_are_left;

UROCE_HOOK(pid_t, wait, (int* status)) {
  return only_daemons_are_left(0) ? fail(ECHILD) : next_wait()(status);
}

UROCE_HOOK(pid_t, waitpid, (pid_t pid, int* status, int options)) {
  if (pid == -1 && only_daemons_are_left(options)) return fail(ECHILD);
  return next_waitpid()(pid, status, options);
}

UROCE_HOOK(pid_t, wait3, (int* status, int options, rusage* usage)) {
  return only_daemons_are_left(options) ? fail(ECHILD) : next_wait3()(status, options, usage);
}

UROCE_HOOK(pid_t, wait4, (pid_t pid, int* status, int options, rusage* usage)) {
  if (pid == -1 && only_daemons_are_left(options)) return fail(ECHILD);
  return next_wait4()(pid, status, options, usage);
}

UROCE_HOOK(int, waitid, (idtype_t kind, id_t id, siginfo_t* info, int options)) {
  if (kind == P_ALL && only_daemons_are_left(options)) return fail(ECHILD);
  return next_waitid()(kind, id, info, options);
}
