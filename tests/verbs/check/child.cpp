#include "tests/verbs/check/child.hpp"

#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "tests/verbs/harness.hpp"

namespace check {

Child::Child(const std::function<void()>& body) : pid_(fork()) {
  expect(pid_ >= 0, "cannot fork");
  if (pid_ != 0) return;
  int status = 0;
  try {
    body();
  } catch (const std::exception& error) {
    say("in the child: %s", error.what());
    status = 1;
  }
  _exit(status);
}

Child::~Child() {
  if (pid_ == 0) return;
  kill(pid_, SIGKILL);
  waitpid(pid_, nullptr, 0);
}

void Child::expect_success() {
  int status = 0;
  expect(wait_until([&] { return waitpid(pid_, &status, WNOHANG) == pid_; }, 3 * patience),
         "the child hung");
  pid_ = 0;
  expect_eq(status, 0, "the child's wait status");
}

std::function<void()> in_a_child(std::function<void()> body) {
  return [body = std::move(body)] { Child(body).expect_success(); };
}

}  // namespace check
