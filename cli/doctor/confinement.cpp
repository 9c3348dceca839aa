// What a container or a distribution's policy takes away: system calls, and namespaces. Each is
// tried in a child, since a seccomp filter may kill the caller.
#include <fmt/format.h>
#include <linux/capability.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <csignal>
#include <fstream>

#include "cli/doctor/checks.hpp"
#include "common/fd.hpp"

namespace uroce::cli::doctor {
namespace {

constexpr int killed_for_it = -1;

// Returns the errno that `attempt` leaves if it fails, or killed_for_it. Otherwise 0.
template <class Attempt>
int error_in_child(Attempt attempt) {
  const auto on_child = std::signal(SIGCHLD, SIG_DFL);
  const pid_t child = fork();
  if (child == 0) {
    const rlimit no_core{};
    setrlimit(RLIMIT_CORE, &no_core);
    _exit(attempt() ? 0 : errno);
  }
  int status = 0;
  if (child > 0) waitpid(child, &status, 0);
  std::signal(SIGCHLD, on_child);
  return WIFSIGNALED(status) ? killed_for_it : WEXITSTATUS(status);
}

struct NeededCall {
  const char* name;
  long number;
  const char* loss;  // What goes if it fails. Null if uroce cannot work without it.
};

// Those that filters are known to leave out.
constexpr NeededCall needed_calls[] = {
    {"clone3", SYS_clone3, nullptr},
    {"sched_setaffinity", SYS_sched_setaffinity, nullptr},
    {"memfd_create", SYS_memfd_create, nullptr},
    {"eventfd2", SYS_eventfd2, nullptr},
    {"timerfd_create", SYS_timerfd_create, nullptr},
    {"pidfd_open", SYS_pidfd_open, "a run can have no faults or capture of its own"},
    {"process_vm_readv", SYS_process_vm_readv, "a program's memory is read by a slower way"},
    {"process_vm_writev", SYS_process_vm_writev, "a program's memory is written by a slower way"}};

// The kernel itself carries out none of these calls with such arguments, and has other errors for
// them. Returns 0 if the call reached it.
int filters_answer(long number) {
  const int error = error_in_child([=] { return syscall(number, -1L, -1L, 0L, 0L, 0L, -1L) >= 0; });
  if (error == ENOSYS && number == SYS_clone3) return 0;  // glibc then uses clone.
  return error == EPERM || error == EACCES || error == ENOSYS || error == killed_for_it ? error : 0;
}

bool put_text(const char* path, const std::string& text) {
  const Fd file(open(path, O_WRONLY | O_CLOEXEC));
  return file && write(file.get(), text.data(), text.size()) >= 0;
}

// As `unshare -Urn` does.
bool enter_own_namespaces() {
  const std::string map = fmt::format("0 {} 1", geteuid());
  return unshare(CLONE_NEWUSER | CLONE_NEWNET) == 0 && put_text("/proc/self/setgroups", "deny") &&
         put_text("/proc/self/uid_map", map);
}

bool has_setting(std::string name, int value) {
  std::ranges::replace(name, '.', '/');
  int found = 0;
  return std::ifstream("/proc/sys/" + name) >> found && found == value;
}

dpdk::Obstacle why_no_namespaces(int error) {
  const auto changing = [](const std::string& name, int from, int to) {
    return dpdk::Obstacle{fmt::format("{} is {}", name, from),
                          "change it, as root. In /etc/sysctl.d it outlasts a reboot.",
                          {fmt::format("sysctl {}={}", name, to)}};
  };
  // The kernel's own answer to a flag that unshare() does not have is EINVAL. But with
  // CLONE_NEWUSER, Debian's looks at its setting first.
  if (error_in_child([] { return unshare(CLONE_NEWNET | CLONE_PTRACE) == 0; }) != EINVAL) {
    return {"a seccomp filter refuses unshare",
            "in Docker, be root with --cap-add SYS_ADMIN --cap-add NET_ADMIN."};
  }
  if (error == ENOSPC) {
    for (const char* name : {"user.max_user_namespaces", "user.max_net_namespaces"}) {
      if (has_setting(name, 0)) return changing(name, 0, 10000);
    }
    return {"the limit on namespaces is reached",
            "raise user.max_user_namespaces and user.max_net_namespaces with sysctl, as root, "
            "outside any container."};
  }
  if (const char* name = "kernel.unprivileged_userns_clone"; has_setting(name, 0))
    return changing(name, 0, 1);
  if (const char* name = "kernel.apparmor_restrict_unprivileged_userns"; has_setting(name, 1))
    return changing(name, 1, 0);
  return {fmt::format("the kernel answers \"{}\"", std::strerror(error)),
          "be root, with CAP_SYS_ADMIN, CAP_NET_ADMIN and CAP_NET_RAW."};
}

}  // namespace

bool has_capability(unsigned capability) {
  std::ifstream status("/proc/self/status");
  uint64_t effective = 0;
  for (std::string word; status >> word;) {
    if (word == "CapEff:") status >> std::hex >> effective;
  }
  return (effective >> capability & 1) != 0;
}

bool can_copy_by_system_call() {
  return filters_answer(SYS_process_vm_readv) == 0 && filters_answer(SYS_process_vm_writev) == 0;
}

Finding check_seccomp() {
  if (prctl(PR_GET_SECCOMP) == 0) return ok("No filter is on system calls.");
  std::string causes;
  std::string names;
  bool is_fatal = false;
  for (const NeededCall& call : needed_calls) {
    const int answer = filters_answer(call.number);
    if (answer == 0) continue;
    const bool kills = answer == killed_for_it;
    is_fatal |= kills || call.loss == nullptr;
    causes += fmt::format("{} seccomp filter {} {}, so {}.", causes.empty() ? "A" : " The",
                          kills ? "kills the caller of" : "refuses", call.name,
                          kills || call.loss == nullptr ? "uroce cannot work" : call.loss);
    names += (names.empty() ? "" : ", ") + std::string(call.name);
  }
  if (names.empty()) return ok("A filter is on system calls, and allows those that were tried.");
  const dpdk::Obstacle obstacle{
      causes, "allow " + names +
                  " in the container's profile or the service's SystemCallFilter. The default "
                  "profile of a current Docker is enough."};
  return is_fatal ? fault(obstacle) : warning(obstacle);
}

Finding check_namespaces() {
  const bool is_privileged =
      has_capability(CAP_SYS_ADMIN) && has_capability(CAP_NET_ADMIN) && has_capability(CAP_NET_RAW);
  const int error = error_in_child(
      [=] { return is_privileged ? unshare(CLONE_NEWNET) == 0 : enter_own_namespaces(); });
  const std::string command = is_privileged ? "`unshare -n`" : "`unshare -Urn`";
  if (error == 0) return ok(command + " gives this user a network of their own.");
  dpdk::Obstacle obstacle = why_no_namespaces(error);
  obstacle.cause = command + " and the Python module cannot make a network, as " + obstacle.cause +
                   ". `uroce run` needs none.";
  return warning(obstacle);
}

}  // namespace uroce::cli::doctor
