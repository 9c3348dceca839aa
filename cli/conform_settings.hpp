// Makes the tester's settings of the flags, and of what the kernel knows about the interface.
#pragma once

#include "cli/conform.hpp"
#include "conform/settings.hpp"
#include "emulator/net/netlink.hpp"

namespace uroce::cli {

// In the reset command, it stands for the PSN to expect.
constexpr std::string_view psn_placeholder = "{psn}";

struct ConformSetup {
  conform::Settings settings;
  emulator::KernelLink link;
};

// Throws std::invalid_argument for bad usage.
ConformSetup conform_setup(const ConformFlags& flags);

}  // namespace uroce::cli
