// What systemd gives the daemon, and is told by it. Without systemd, none of this does anything.
#pragma once

#include <optional>
#include <string>

namespace uroce::emulator {

struct PassedSocket {
  int fd;
  std::string name;
};

// The socket of a .socket unit. To a client it is root's, since root listened on it, and so the
// daemon behind it is trusted though it runs as a user without privilege.
const std::optional<PassedSocket>& passed_socket();

void tell_manager_ready();

}  // namespace uroce::emulator
