#include "emulator/server/sockets.hpp"

#include <sys/stat.h>
#include <sys/syscall.h>

#include <algorithm>
#include <filesystem>
#include <vector>

#include "common/protocol.hpp"
#include "emulator/server/service_manager.hpp"

namespace uroce::emulator {
namespace {

struct Address {
  explicit Address(const std::string& name) : length(protocol::make_address(name.c_str(), value)) {
    if (length == 0) {
      throw std::invalid_argument("the socket path " + name + " is too long: the limit is " +
                                  std::to_string(sizeof value.sun_path - 1) + " bytes");
    }
  }
  const sockaddr* get() const { return reinterpret_cast<const sockaddr*>(&value); }

  sockaddr_un value{};
  socklen_t length;
};

Fd new_socket(int flags) {
  return {socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | flags, 0), "cannot open a socket"};
}

bool was_passed(const std::string& name) {
  return passed_socket() && passed_socket()->name == name;
}

}  // namespace

std::string user_socket_name() { return "@uroce/" + std::to_string(geteuid()); }

std::string chosen_socket_name(const std::string& flag) {
  const char* variable = std::getenv("UROCE_SOCKET");
  std::string name = flag.empty() && variable != nullptr ? variable : flag;
  // Programs under `uroce run` may change their folder.
  return name.empty() || name[0] == '@' ? name : std::filesystem::absolute(name).string();
}

Credentials peer_of(int socket) {
  ucred peer{};
  socklen_t size = sizeof peer;
  if (getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0)
    throw_errno("cannot identify the peer");
  return {peer.pid, peer.uid, peer.gid};
}

bool peer_is_in_group(int socket, gid_t group) {
  std::vector<gid_t> groups(65536);
  auto size = static_cast<socklen_t>(groups.size() * sizeof(gid_t));
  if (getsockopt(socket, SOL_SOCKET, SO_PEERGROUPS, groups.data(), &size) != 0) size = 0;
  groups.resize(size / sizeof(gid_t));
  return peer_of(socket).gid == group || std::ranges::count(groups, group) != 0;
}

Fd open_process(pid_t pid) { return Fd(static_cast<int>(syscall(SYS_pidfd_open, pid, 0))); }

Fd peer_process(int socket) {
  constexpr int so_peerpidfd = 77;  // From Linux 6.5. It also gives a peer that has no pid here.
  int pidfd = -1;
  socklen_t size = sizeof pidfd;
  if (getsockopt(socket, SOL_SOCKET, so_peerpidfd, &pidfd, &size) == 0) return Fd(pidfd);
  return open_process(peer_of(socket).pid);
}

Fd connect_to(const std::string& name) {
  const Address address(name);
  Fd socket = new_socket(0);
  if (connect(socket.get(), address.get(), address.length) == 0) return socket;
  if (errno != ECONNREFUSED && errno != ENOENT) throw_errno("cannot connect to " + name);
  return {};
}

Listener::Listener(std::string name) : name_(std::move(name)) {
  if (was_passed(name_)) {
    socket_ = Fd(passed_socket()->fd);
    return;
  }
  socket_ = new_socket(SOCK_NONBLOCK);
  const Address address(name_);
  const bool is_file = name_[0] != '@';
  if (is_file) remove_stale_file();
  if (bind(fd(), address.get(), address.length) != 0) {
    if (errno != EADDRINUSE) throw_errno("cannot make the socket " + name_);
    const Fd other = connect_to(name_);
    const pid_t pid = other ? peer_of(other.get()).pid : 0;
    throw std::runtime_error("a daemon is already running on the socket " + name_ +
                             (pid != 0 ? " (pid " + std::to_string(pid) + ")" : "") +
                             ". Stop it, or give this one its own with --socket");
  }
  // Every connection's credentials are checked, as they must be for an abstract name.
  if (is_file) chmod(name_.c_str(), 0666);
  if (listen(fd(), SOMAXCONN) != 0) throw_errno("cannot listen on " + name_);
}

Listener::~Listener() {
  if (name_[0] != '@' && !was_passed(name_)) unlink(name_.c_str());
}

void Listener::remove_stale_file() const {
  struct stat status {};
  if (lstat(name_.c_str(), &status) != 0) return;
  if (!S_ISSOCK(status.st_mode))
    throw std::invalid_argument(name_ + " exists, and is not a socket");
  if (!connect_to(name_)) unlink(name_.c_str());
}

}  // namespace uroce::emulator
