#include "cli/init.hpp"

#include <sys/wait.h>

#include <csignal>

#include "common/fd.hpp"

namespace uroce::cli {
namespace {

// The init and the command must not share a process group, or a signal to that would reach the
// command twice. Under Docker the init leads the group, so the command leaves with the terminal.
void leave_the_inits_group() {
  const pid_t init = getpgrp();
  setpgid(0, 0);
  for (const int fd : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (tcgetpgrp(fd) == init) tcsetpgrp(fd, getpid());
  }
}

// Returns the command's wait status.
int attend_to(pid_t command, const sigset_t& blocked) {
  while (true) {
    const int signal = sigwaitinfo(&blocked, nullptr);
    if (signal > 0 && signal != SIGCHLD) kill(command, signal);
    int status = 0;
    for (pid_t child = 0; (child = waitpid(-1, &status, WNOHANG | WUNTRACED)) > 0;) {
      if (child != command) continue;
      if (!WIFSTOPPED(status)) return status;
      // Ctrl-Z, with no shell in the session to take the terminal back.
      if (WSTOPSIG(status) == SIGTSTP && getsid(0) == getpid()) kill(-command, SIGCONT);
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
  const bool leads = getpgrp() == getpid();
  const pid_t command = fork();
  if (command < 0) throw_errno("cannot start a process");
  if (command == 0) {
    if (leads) leave_the_inits_group();
    std::signal(SIGCHLD, on_child);
    sigprocmask(SIG_SETMASK, &before, nullptr);
    return;
  }
  if (!leads) setpgid(0, 0);
  const int status = attend_to(command, all);
  let_the_others_end();
  _exit(WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status));
}

}  // namespace uroce::cli
