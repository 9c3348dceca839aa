// The loopback daemon that `uroce run` starts when there is none.
#pragma once

#include <string>

namespace uroce::cli {

// Returns once it is ready, or has ended: perhaps another run's daemon got the socket first.
// The result is empty if it is ready, and otherwise whatever it said.
std::string start_daemon_on_demand(const std::string& socket);

}  // namespace uroce::cli
