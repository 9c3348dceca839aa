// The system calls that the shim must know of, whether through their libc functions or syscall().
#pragma once

#include <array>

#include "verbs/shim/libc.hpp"

namespace uroce::shim {

struct SystemCall {
  // Makes it.
  long operator()() const {
    const auto [a, b, c, d, e, f] = arguments;
    return kernel(number, a, b, c, d, e, f);
  }

  long number;
  std::array<long, 6> arguments{};
};

// Each makes the call, with whatever the shim must do before and after, and returns its result.
long around_descriptor_call(const SystemCall& call);
// `make` is the way to make it.
long around_mapping_call(const SystemCall& call, Callable<long()> make);

}  // namespace uroce::shim
