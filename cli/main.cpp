// Exit status: 0 fine, 1 failed or found a fault, 2 bad usage or config.
#include <cstdio>
#include <stdexcept>

#include "cli/actions.hpp"

int main(int argc, char** argv) {
  try {
    return uroce::cli::run_command_line(argc, argv);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "uroce: %s\n", error.what());
    return dynamic_cast<const std::invalid_argument*>(&error) != nullptr ? 2 : 1;
  }
}
