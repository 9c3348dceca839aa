// `uroce serve`: a daemon behind its sockets, until a signal stops it.
#pragma once

#include "emulator/daemon/daemon.hpp"

namespace uroce::emulator {

// Calls `ready` once frames and commands are being answered.
void run_service(ServeOptions options, const Callback& ready);

}  // namespace uroce::emulator
