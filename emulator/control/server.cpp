#include "emulator/control/server.hpp"

#include <sys/syscall.h>

#include "emulator/diagnostics/log.hpp"

namespace uroce::emulator {

using protocol::Header;

ProcessWatch::ProcessWatch(EventLoop& loop, pid_t pid, Callback ended)
    : pidfd_(syscall(SYS_pidfd_open, pid, 0), "cannot watch the process"),
      waiter_(loop, pidfd_.get()) {
  waiter_.when_readable(std::move(ended));
}

class Server::Connection : public std::enable_shared_from_this<Connection> {
 public:
  Connection(Server& server, Fd socket, const Credentials& peer, Descriptors::Lease lease)
      : server_(server),
        lease_(std::move(lease)),
        socket_(std::move(socket)),
        peer_(peer),
        waiter_(server.loop_, socket_.get()) {
    ++server_.per_user_[peer_.uid];
    wait_for_request();
  }
  ~Connection() { --server_.per_user_[peer_.uid]; }

 private:
  void wait_for_request() {
    waiter_.when_readable([this] { read_request(); });
  }

  void read_request() {
    const auto self = shared_from_this();
    while (incoming_.bytes.size() < wanted_) {
      const ssize_t count = read_some();
      if (count < 0 && errno == EAGAIN) return wait_for_request();
      if (count <= 0 || incoming_.fds.size() > 1) return close();
      if (incoming_.bytes.size() == sizeof(Header)) {
        const auto header = load<Header>(incoming_.bytes.data());
        if (header.length > protocol::max_request_bytes) return close();
        incoming_.code = header.code;
        wanted_ += header.length;
      }
    }
    incoming_.bytes.erase(incoming_.bytes.begin(), incoming_.bytes.begin() + sizeof(Header));
    wanted_ = sizeof(Header);
    dispatch(std::exchange(incoming_, {}));
  }

  ssize_t read_some() {
    std::array<uint8_t, 16384> block;
    iovec space{block.data(), std::min(block.size(), wanted_ - incoming_.bytes.size())};
    msghdr message{.msg_iov = &space, .msg_iovlen = 1};
    protocol::FdSpace fd_space;
    fd_space.expect(message);
    const ssize_t count = recvmsg(socket_.get(), &message, MSG_CMSG_CLOEXEC);
    if (count <= 0) return count;
    int fds[protocol::max_fds];
    for (const int fd : std::span(fds, protocol::FdSpace::received(message, fds)))
      incoming_.fds.emplace_back(fd);
    incoming_.bytes.insert(incoming_.bytes.end(), block.begin(), block.begin() + count);
    return count;
  }

  void dispatch(Message request) {
    try {
      if (!session_) start_session(static_cast<protocol::Request>(request.code));
      session_->on_request(std::move(request), [weak = weak_from_this()](Message reply) {
        if (const auto self = weak.lock()) self->respond(std::move(reply));
      });
    } catch (const std::system_error& error) {
      respond({static_cast<uint32_t>(error.code().value())});
    }
  }

  void start_session(protocol::Request kind) {
    session_ = server_.factory_(kind, peer_);
    // A forked child may keep the socket open after its parent has died.
    try {
      if (kind != protocol::Request::json)
        process_.emplace(server_.loop_, peer_.pid, [this] { close(); });
    } catch (const std::system_error&) {
      // With no pidfd, the socket alone tells.
    }
  }

  void respond(Message reply) {
    const Header header{reply.code, static_cast<uint32_t>(reply.bytes.size())};
    reply.bytes.insert(reply.bytes.begin(), bytes_of(header).begin(), bytes_of(header).end());
    outgoing_ = std::move(reply);
    written_ = 0;
    write_reply();
  }

  void write_reply() {
    while (written_ < outgoing_.bytes.size()) {
      iovec rest{&outgoing_.bytes[written_], outgoing_.bytes.size() - written_};
      msghdr message{.msg_iov = &rest, .msg_iovlen = 1};
      int fds[protocol::max_fds];
      for (size_t i = 0; i < outgoing_.fds.size(); ++i) fds[i] = outgoing_.fds[i].get();
      protocol::FdSpace fd_space;
      fd_space.attach(message, fds, outgoing_.fds.size());
      const ssize_t count = sendmsg(socket_.get(), &message, MSG_NOSIGNAL);
      if (count < 0 && errno == EAGAIN) return waiter_.when_writable([this] { write_reply(); });
      if (count < 0) {
        // The session may be on the stack, so the next read does the closing.
        shutdown(socket_.get(), SHUT_RDWR);
        break;
      }
      written_ += static_cast<size_t>(count);
      outgoing_.fds.clear();
    }
    if (outgoing_.last) shutdown(socket_.get(), SHUT_RDWR);
    outgoing_ = {};
    wait_for_request();
  }

  void close() { server_.connections_.erase(this); }

  Server& server_;
  Descriptors::Lease lease_;
  Fd socket_;
  Credentials peer_;
  Waiter waiter_;
  std::optional<ProcessWatch> process_;
  Message incoming_;
  size_t wanted_ = sizeof(Header);
  Message outgoing_;
  size_t written_ = 0;
  std::unique_ptr<Session> session_;
};

Server::Server(EventLoop& loop, Descriptors& descriptors, std::deque<Listener>& listeners,
               std::optional<gid_t> group, Factory factory)
    : loop_(loop), descriptors_(descriptors), group_(group), factory_(std::move(factory)) {
  for (const Listener& listener : listeners) wait_on(doors_.emplace_back(loop, listener.fd()));
}

Server::~Server() = default;

void Server::wait_on(Door& door) {
  door.waiter.when_readable([this, &door] { accept_from(door); });
}

void Server::accept_from(Door& door) {
  Fd socket(accept4(door.fd, nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
  if (!socket && (errno == EMFILE || errno == ENFILE)) {
    log::warning("out of file descriptors: new connections wait. Raise `ulimit -n`");
    return door.pause.after(std::chrono::seconds(1), [this, &door] { wait_on(door); });
  }
  wait_on(door);
  if (!socket) return;
  const Credentials peer = peer_of(socket.get());
  Descriptors::Lease lease;
  try {
    lease = admit(socket.get(), peer);
  } catch (const std::system_error& error) {
    const Header refusal{static_cast<uint32_t>(error.code().value()), 0};
    send(socket.get(), &refusal, sizeof refusal, MSG_NOSIGNAL);
    return;
  }
  auto connection = std::make_shared<Connection>(*this, std::move(socket), peer, std::move(lease));
  connections_.emplace(connection.get(), connection);
}

Descriptors::Lease Server::admit(int socket, const Credentials& peer) {
  if (!peer.is_trusted() && !(group_ && peer_is_in_group(socket, *group_)))
    throw std::system_error(EACCES, std::generic_category());
  if (per_user_[peer.uid] == connections_per_user)
    throw std::system_error(EMFILE, std::generic_category());
  // The socket, the process's pidfd, and the one that a request may carry.
  return descriptors_.take_for_connection(peer.uid, 3);
}

}  // namespace uroce::emulator
