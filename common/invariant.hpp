// Checks of what only a bug of ours can make false. They run in release builds too.
#pragma once

#include <stdexcept>
#include <string>

namespace uroce {

// The object that throws this is in a state that its code does not expect, and is of no more use.
class BrokenInvariant : public std::logic_error {
 public:
  using logic_error::logic_error;
};

[[noreturn, gnu::cold, gnu::noinline]] inline void report_broken(const char* rule) {
  throw BrokenInvariant(std::string("a bug in uroce broke this invariant: ") + rule);
}

// Bad input gets a Refusal instead: nothing that a peer sends or a client writes may break a rule.
inline void invariant(bool holds, const char* rule) {
  if (!holds) report_broken(rule);
}

}  // namespace uroce
