// What uroce_conform_start() is told: the flags of `uroce conform`, as keys.
#pragma once

#include "conform/settings.hpp"
#include "embed/runner.hpp"

namespace uroce::embed {

// The tester has the addresses, the neighbours and the seed of `runner`.
conform::Settings conformance_settings(const char* settings, Runner& runner);

}  // namespace uroce::embed
