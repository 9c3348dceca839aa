// The command line is the daemon's front end, and uses its names as they are.
#pragma once

namespace uroce::emulator {}

namespace uroce::cli {
using namespace emulator;
}  // namespace uroce::cli
