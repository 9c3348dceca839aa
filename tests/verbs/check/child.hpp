// Cases that change their whole process run in a forked one.
#pragma once

#include <sys/types.h>

#include <functional>

namespace check {

class Child {
 public:
  // Its status is 0 if `body` returns, and 1 if it throws.
  explicit Child(const std::function<void()>& body);
  Child(const Child&) = delete;
  ~Child();

  void expect_success();

 private:
  pid_t pid_;
};

// A case that runs `body` in a child.
std::function<void()> in_a_child(std::function<void()> body);

}  // namespace check
