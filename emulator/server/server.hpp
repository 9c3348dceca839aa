// Accepts connections on the daemon's sockets, and carries requests and replies without blocking.
#pragma once

#include <deque>
#include <map>
#include <vector>

#include "common/bytes.hpp"
#include "common/protocol.hpp"
#include "emulator/runtime/descriptors.hpp"
#include "emulator/runtime/event_loop.hpp"
#include "emulator/server/sockets.hpp"

namespace uroce::emulator {

struct Message {
  uint32_t code = 0;
  std::vector<uint8_t> bytes{};
  std::vector<Fd> fds{};
};

// Call it once for each request. It does nothing if the connection has gone. If its last copy is
// dropped uncalled, as when a task fails, the client is ended.
using Respond = std::function<void(Message)>;

// What a connection is for. It is destroyed when the connection ends, or its process does.
class Session {
 public:
  virtual ~Session() = default;
  // The next request is read only after this one's reply. A std::system_error becomes that reply,
  // and any other exception ends the client.
  virtual void on_request(Message request, Respond respond) = 0;

  // Ends the client, and logs the cause. The session is destroyed later, outside the caller's
  // stack. The server sets this before the first request.
  std::function<void(const char* cause)> end_client;
  bool was_ended = false;  // By the daemon, and not by the client.
};

// The incident of a program that is not let in. `why` is a literal.
Incident open_refused(const Credentials& peer, const char* why);

// Calls back when a process ends.
class ProcessWatch {
 public:
  ProcessWatch(EventLoop& loop, Fd pidfd, Callback ended);

 private:
  Fd pidfd_;
  Waiter waiter_;
};

class Server {
 public:
  static constexpr size_t connections_per_user = 4096;

  // Makes the session for a connection's first request: json, open_context or open_channel.
  using Factory = std::function<std::unique_ptr<Session>(protocol::Request, const Credentials&)>;

  Server(EventLoop& loop, Descriptors& descriptors, std::deque<Listener>& listeners,
         std::optional<gid_t> group, Factory factory, std::function<void(const Incident&)> report);
  ~Server();

  size_t connection_count() const { return connections_.size(); }

 private:
  class Connection;
  class Debt;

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
  [[noreturn]] void refuse(int error, const Incident& incident) const;

  EventLoop& loop_;
  Descriptors& descriptors_;
  std::optional<gid_t> group_;
  Factory factory_;
  std::function<void(const Incident&)> report_;
  std::deque<Door> doors_;
  std::map<uid_t, size_t> per_user_;
  std::map<const Connection*, std::shared_ptr<Connection>> connections_;
};

}  // namespace uroce::emulator
