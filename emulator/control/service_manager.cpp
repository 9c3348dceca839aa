#include "emulator/control/service_manager.hpp"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <systemd/sd-daemon.h>

#include <cstring>
#include <stdexcept>

#include "common/fd.hpp"
#include "emulator/diagnostics/log.hpp"

namespace uroce::emulator {
namespace {

std::optional<PassedSocket> take_socket() {
  constexpr int fd = SD_LISTEN_FDS_START;
  const int count = sd_listen_fds(1);
  if (count == 0) return std::nullopt;
  if (count != 1 || sd_is_socket_unix(fd, SOCK_STREAM, 1, nullptr, 0) <= 0) {
    throw std::invalid_argument(
        "LISTEN_FDS must pass one listening Unix stream socket, as ListenStream=@uroce/system "
        "does with Accept=no");
  }
  sockaddr_un address{};
  socklen_t length = sizeof address - 1;  // The path stays terminated.
  if (getsockname(fd, reinterpret_cast<sockaddr*>(&address), &length) != 0 ||
      fcntl(fd, F_SETFL, O_NONBLOCK) != 0) {
    throw_errno("cannot use the socket that was passed");
  }
  if (address.sun_path[0] == '\0') address.sun_path[0] = '@';
  return PassedSocket{fd, address.sun_path};
}

}  // namespace

const std::optional<PassedSocket>& passed_socket() {
  static const std::optional<PassedSocket> passed = take_socket();
  return passed;
}

void tell_manager_ready() {
  if (const int result = sd_notify(0, "READY=1"); result < 0)
    log::warning(std::string("cannot report readiness to NOTIFY_SOCKET: ") + strerror(-result));
}

}  // namespace uroce::emulator
