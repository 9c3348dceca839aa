#include "cli/detach.hpp"

#include <sys/prctl.h>
#include <sys/wait.h>

#include "common/fd.hpp"

namespace uroce::cli {
namespace {

// Forks the helper, and writes 0 or an errno to `outcome`. Only the parent returns.
void fork_helper(int outcome, const std::function<void()>& body) noexcept {
  setsid();
  const pid_t helper = fork();
  if (helper == 0) {
    close(outcome);
    body();
    _exit(0);
  }
  const int error = helper < 0 ? errno : 0;
  [[maybe_unused]] const ssize_t unless_gone = write(outcome, &error, sizeof error);
}

// The helper's parent exits, and leaves it to an ancestor. A subreaper would be that ancestor, so
// it stops being one meanwhile.
bool start_as_orphan(int outcome, const std::function<void()>& body) {
  int was_subreaper = 0;
  prctl(PR_GET_CHILD_SUBREAPER, &was_subreaper);
  prctl(PR_SET_CHILD_SUBREAPER, 0UL);
  const pid_t parent = fork();
  if (parent == 0) {
    fork_helper(outcome, body);
    _exit(0);
  }
  if (parent > 0) waitpid(parent, nullptr, 0);
  prctl(PR_SET_CHILD_SUBREAPER, static_cast<unsigned long>(was_subreaper));
  return parent > 0;
}

}  // namespace

void run_detached(const char* name, const std::function<void()>& body) {
  const std::string failure = std::string("cannot start ") + name;
  int ends[2];
  if (pipe2(ends, O_CLOEXEC) != 0) throw_errno(failure);
  const Fd reader(ends[0]);
  Fd writer(ends[1]);
  if (!start_as_orphan(writer.get(), body)) throw_errno(failure);
  writer = Fd();
  int error = 0;
  if (read(reader.get(), &error, sizeof error) != sizeof error) error = ECHILD;
  if (error != 0) throw std::system_error(error, std::generic_category(), failure);
}

}  // namespace uroce::cli
