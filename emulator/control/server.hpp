// Accepts connections on the daemon's sockets, and carries requests and replies without blocking.
#pragma once

#include <deque>
#include <map>
#include <vector>

#include "common/bytes.hpp"
#include "common/protocol.hpp"
#include "emulator/control/descriptors.hpp"
#include "emulator/control/event_loop.hpp"
#include "emulator/control/sockets.hpp"

namespace uroce::emulator {

struct Message {
  uint32_t code = 0;
  std::vector<uint8_t> bytes{};
  std::vector<Fd> fds{};
  bool last = false;  // The connection ends after this reply.
};

// Call it once for each request. It does nothing if the connection has gone.
using Respond = std::function<void(Message)>;

// What a connection is for. It is destroyed when the connection ends, or its process does.
class Session {
 public:
  virtual ~Session() = default;
  // The next request is read only after this one's reply.
  virtual void on_request(Message request, Respond respond) = 0;
};

// Calls back when a process ends.
class ProcessWatch {
 public:
  // Throws if the process has gone, or the kernel cannot watch it.
  ProcessWatch(EventLoop& loop, pid_t pid, Callback ended);

 private:
  Fd pidfd_;
  Waiter waiter_;
};

class Server {
 public:
  static constexpr size_t connections_per_user = 4096;

  // Makes the session for a connection's first request.
  using Factory = std::function<std::unique_ptr<Session>(protocol::Request, const Credentials&)>;

  Server(EventLoop& loop, Descriptors& descriptors, std::deque<Listener>& listeners,
         std::optional<gid_t> group, Factory factory);
  ~Server();

  size_t connection_count() const { return connections_.size(); }

 private:
  class Connection;

  struct Door {
    Door(EventLoop& loop, int listener) : fd(listener), waiter(loop, listener), pause(loop) {}

    int fd;
    Waiter waiter;
    Timer pause;
  };

  void wait_on(Door& door);
  void accept_from(Door& door);
  // Throws std::system_error if the peer may not connect.
  Descriptors::Lease admit(int socket, const Credentials& peer);

  EventLoop& loop_;
  Descriptors& descriptors_;
  std::optional<gid_t> group_;
  Factory factory_;
  std::deque<Door> doors_;
  std::map<uid_t, size_t> per_user_;
  std::map<const Connection*, std::shared_ptr<Connection>> connections_;
};

}  // namespace uroce::emulator
