#include "emulator/server/service_manager.hpp"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <cstdlib>
#include <cstring>
#include <stdexcept>

#include "common/fd.hpp"
#include "emulator/runtime/log.hpp"

namespace uroce::emulator {
namespace {

// The daemon's children must not see it.
std::string take_variable(const char* name) {
  const char* value = std::getenv(name);
  std::string text = value != nullptr ? value : "";
  unsetenv(name);
  return text;
}

bool has_option(int fd, int option, int wanted) {
  int value = 0;
  socklen_t size = sizeof value;
  return getsockopt(fd, SOL_SOCKET, option, &value, &size) == 0 && value == wanted;
}

// The protocol is that of sd_listen_fds(3).
std::optional<PassedSocket> take_socket() {
  constexpr int fd = 3;
  const std::string pid = take_variable("LISTEN_PID");
  const std::string count = take_variable("LISTEN_FDS");
  if (pid != std::to_string(getpid()) || count.empty() || count == "0") return std::nullopt;
  if (count != "1" || !has_option(fd, SO_DOMAIN, AF_UNIX) ||
      !has_option(fd, SO_TYPE, SOCK_STREAM) || !has_option(fd, SO_ACCEPTCONN, 1)) {
    throw std::invalid_argument(
        "LISTEN_FDS must pass one listening Unix stream socket, as ListenStream=@uroce/system "
        "does with Accept=no");
  }
  sockaddr_un address{};
  socklen_t length = sizeof address - 1;  // The path stays terminated.
  if (getsockname(fd, reinterpret_cast<sockaddr*>(&address), &length) != 0 ||
      fcntl(fd, F_SETFL, O_NONBLOCK) != 0 || fcntl(fd, F_SETFD, FD_CLOEXEC) != 0) {
    throw_errno("cannot use the socket that was passed");
  }
  if (address.sun_path[0] == '\0') address.sun_path[0] = '@';
  return PassedSocket{fd, address.sun_path};
}

// The protocol is that of sd_notify(3). A failure leaves its cause in errno.
bool notify_manager(std::string_view socket_name, std::string_view message) {
  sockaddr_un address{.sun_family = AF_UNIX};
  if (socket_name.size() >= sizeof address.sun_path) {
    errno = ENAMETOOLONG;
    return false;
  }
  socket_name.copy(address.sun_path, socket_name.size());
  if (socket_name.starts_with('@')) address.sun_path[0] = '\0';
  const auto length = static_cast<socklen_t>(sizeof address.sun_family + socket_name.size());
  const Fd sender(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  return sender && sendto(sender.get(), message.data(), message.size(), MSG_NOSIGNAL,
                          reinterpret_cast<sockaddr*>(&address), length) >= 0;
}

}  // namespace

const std::optional<PassedSocket>& passed_socket() {
  static const std::optional<PassedSocket> passed = take_socket();
  return passed;
}

void tell_manager_ready() {
  const char* socket_name = std::getenv("NOTIFY_SOCKET");
  if (socket_name != nullptr && !notify_manager(socket_name, "READY=1"))
    log::warning(std::string("cannot report readiness to NOTIFY_SOCKET: ") + strerror(errno));
}

}  // namespace uroce::emulator
