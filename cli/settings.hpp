// The config that a command's flags and its config file make together.
#pragma once

#include "cli/actions.hpp"
#include "emulator/config/config.hpp"

namespace uroce::cli {

// Throws UsageError.
Config config_for(const ServeFlags& flags);

}  // namespace uroce::cli
