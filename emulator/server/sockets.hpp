// Where the daemon's socket is, and who is at the other end of one.
#pragma once

#include <sys/types.h>

#include <optional>
#include <stdexcept>
#include <string>

#include "common/fd.hpp"
#include "common/ids.hpp"

namespace uroce::emulator {

// Abstract names, so each network namespace has its own, and none is ever stale.
std::string user_socket_name();
constexpr const char* system_socket_name = "@uroce/system";

// --socket if it is given, else UROCE_SOCKET, else empty.
std::string chosen_socket_name(const std::string& flag);

struct Credentials {
  pid_t pid = 0;  // 0 if the process is in a pid namespace that this one cannot see.
  uid_t uid = 0;
  gid_t gid = 0;

  // The daemon's own user, or root.
  bool is_trusted() const { return uid == 0 || uid == geteuid(); }
};

// A user whom a shared daemon admits sees their own objects and the device's, and no others.
inline bool may_see(const Credentials& caller, const Owner& owner) {
  return caller.is_trusted() || owner.uid == caller.uid || owner.uid == Owner::device_uid;
}

Credentials peer_of(int socket);
bool peer_is_in_group(int socket, gid_t group);

// A pidfd, which means the same process in every pid namespace. Empty if there is none to be had.
Fd open_process(pid_t pid);
Fd peer_process(int socket);

// Empty if nothing listens there.
Fd connect_to(const std::string& name);

// A listening socket. It replaces a socket file that nothing listens on, and removes its own.
class Listener {
 public:
  // Throws if a daemon has the name.
  explicit Listener(std::string name);
  Listener(const Listener&) = delete;
  ~Listener();

  int fd() const { return socket_.get(); }
  const std::string& name() const { return name_; }

 private:
  void remove_stale_file() const;

  std::string name_;
  Fd socket_;
};

}  // namespace uroce::emulator
