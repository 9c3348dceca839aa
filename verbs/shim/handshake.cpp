// The first requests on a new connection to the daemon.
#include <fcntl.h>
#include <linux/netlink.h>

#include <cinttypes>
#include <cstdio>
#include <cstdlib>

#include "common/tree_layout.hpp"
#include "verbs/shim/environment.hpp"
#include "verbs/shim/file.hpp"
#include "verbs/shim/process.hpp"
#include "verbs/shim/tree.hpp"

namespace uroce::shim {
namespace {

using protocol::Complaint;
using protocol::Request;

std::atomic<uint64_t> channels_opened = 0;

// A verbs program gives its daemon its memory, so the daemon must be the user's own, or root's.
int connect_to_daemon(File& file) {
  const char* name = socket_name();
  sockaddr_un address;
  const socklen_t length = name != nullptr ? protocol::make_address(name, address) : 0;
  const long made = kernel(SYS_socket, AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
  if (!file.socket.adopt(static_cast<int>(made))) return errno;
  if (length == 0) return ENODEV;
  while (file.socket.call(SYS_connect, &address, length) != 0) {
    if (errno != EINTR) return ENODEV;
  }
  ucred daemon{};
  socklen_t size = sizeof daemon;
  if (file.socket.call(SYS_getsockopt, SOL_SOCKET, SO_PEERCRED, &daemon, &size) != 0) return errno;
  if (daemon.uid != 0 && daemon.uid != geteuid()) return EACCES;
  // Only the user's own daemon goes by pid. Behind systemd's socket the pid is 1, and naming that
  // would open the program to every process of its user.
  if (file.node.kind == Kind::uverbs && daemon.pid != 0 && daemon.uid == geteuid())
    admit_tracer(daemon.pid);
  return 0;
}

int give_up(File& file, Complaint complaint) {
  file.complain(complaint);
  return complaint == Complaint::no_descriptor ? EMFILE : ENOMEM;
}

// An exec ends the watcher before it replaces the memory, so the daemon goes by that thread's id.
int show_memory(File& file) {
  if (const pid_t thread = file.watcher.start(file)) {
    const f_owner_ex owner{F_OWNER_TID, thread};
    file.arena.call(SYS_fcntl, F_SETOWN_EX, &owner);
  }
  const protocol::Probe probe{reinterpret_cast<uint64_t>(&probe), process_number()};
  Answer answer;
  return file.exchange(Request::reach, bytes_of(probe), {}, answer);
}

int open_context(File& file, const protocol::Open& hello, int& visible) {
  Answer answer;
  const int memory = open_own_memory();
  const int error = file.exchange(Request::open_context, bytes_of(hello), {}, answer, memory);
  close_own(memory);
  if (error != 0) return error;
  visible = answer.fds[0];
  if (!file.wake.adopt(answer.fds[1]) ||
      !file.arena.adopt(static_cast<int>(kernel(SYS_fcntl, visible, F_DUPFD_CLOEXEC, 0)))) {
    return give_up(file, Complaint::no_descriptor);
  }
  file.page = static_cast<ContextPage*>(map_own(sizeof(ContextPage), visible));
  return file.page != nullptr ? show_memory(file) : give_up(file, Complaint::no_address_space);
}

// The program gets a real netlink socket, so that it can bind it and ask for its name.
int open_netlink(File& file, uint64_t view, int& visible) {
  char request[64];
  std::snprintf(request, sizeof request, R"({"command": "netlink", "view": %)" PRIu64 "}", view);
  Answer answer;
  const Bytes text(reinterpret_cast<const uint8_t*>(request), std::strlen(request));
  if (const int error = file.exchange(Request::json, text, {}, answer)) return error;
  visible =
      static_cast<int>(kernel(SYS_socket, AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE));
  return visible < 0 ? errno : 0;
}

}  // namespace

int shake_hands(File& file, int& visible) {
  const std::optional<uint64_t> view = TreePath(tree_layout::view_file).number();
  if (!view) return errno == ENOENT ? ENODEV : errno;
  if (const int error = connect_to_daemon(file)) return error;
  if (file.node.kind == Kind::netlink) return open_netlink(file, *view, visible);
  const char* run = run_number();
  file.channel_number = ++channels_opened;
  const protocol::Open hello{.run = run != nullptr ? static_cast<uint32_t>(std::atol(run)) : 0,
                             .process = process_number(),
                             .channel = file.channel_number,
                             .view = *view,
                             .device = file.node.device};
  if (file.node.kind == Kind::uverbs) return open_context(file, hello, visible);
  Answer answer;
  const int error = file.exchange(Request::open_channel, bytes_of(hello), {}, answer);
  visible = answer.fds[0];
  return error != 0 || visible >= 0 ? error : EMFILE;
}

}  // namespace uroce::shim
