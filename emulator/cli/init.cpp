#include "emulator/cli/init.hpp"

#include <sys/wait.h>

#include <csignal>

#include "common/fd.hpp"

namespace uroce::emulator {
namespace {

// A terminal sends these to the whole foreground group, so the command has them already.
bool came_from_terminal(const siginfo_t& signal) {
  return signal.si_code == SI_KERNEL && signal.si_signo != SIGHUP;
}

// Returns the command's wait status.
int attend_to(pid_t command, const sigset_t& blocked) {
  while (true) {
    siginfo_t signal{};
    if (sigwaitinfo(&blocked, &signal) < 0) continue;
    if (signal.si_signo != SIGCHLD && !came_from_terminal(signal)) kill(command, signal.si_signo);
    int status = 0;
    for (pid_t child = 0; (child = waitpid(-1, &status, WNOHANG)) > 0;) {
      if (child == command) return status;
    }
  }
}

// The daemon then removes its folder, and a capture gets its last frames.
void let_the_others_end() {
  constexpr unsigned grace_seconds = 5;
  kill(-1, SIGTERM);
  alarm(grace_seconds);
  sigset_t awaited;
  sigemptyset(&awaited);
  sigaddset(&awaited, SIGCHLD);
  sigaddset(&awaited, SIGALRM);
  for (pid_t child = 0; (child = waitpid(-1, nullptr, WNOHANG | __WALL)) >= 0;) {
    if (child == 0 && sigwaitinfo(&awaited, nullptr) == SIGALRM) return;
  }
}

}  // namespace

void continue_under_init() {
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  sigprocmask(SIG_SETMASK, &all, &before);
  const auto on_child = std::signal(SIGCHLD, SIG_DFL);  // Ignoring it would lose the status.
  const pid_t command = fork();
  if (command < 0) throw_errno("cannot start a process");
  if (command == 0) {
    std::signal(SIGCHLD, on_child);
    sigprocmask(SIG_SETMASK, &before, nullptr);
    return;
  }
  const int status = attend_to(command, all);
  let_the_others_end();
  _exit(WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status));
}

}  // namespace uroce::emulator
