// What keeps a port from working on this machine, and the cure.
#pragma once

#include <string>
#include <vector>

namespace uroce::dpdk {

struct Obstacle {
  std::string cause;
  std::string fix;
  std::vector<std::string> commands{};  // They carry out the fix, in root's shell.

  // The cause, the fix and each command, on lines of their own.
  std::string text() const {
    std::string lines = cause + "\n  Fix: " + fix;
    for (const std::string& command : commands) lines += "\n    " + command;
    return lines;
  }
};

}  // namespace uroce::dpdk
