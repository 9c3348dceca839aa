#include "emulator/server/server.hpp"

#include <set>

#include "emulator/runtime/log.hpp"
#include "emulator/runtime/spare_memory.hpp"

namespace uroce::emulator {

using protocol::Header;
using protocol::Request;

namespace {

// For a refusal's field, which must last for ever. A daemon that was started on demand has no log
// that anyone reads, so `why` gives the cause too.
const char* with_cause(const char* work, const char* cause) {
  constexpr size_t most_kept = 256;
  static std::set<std::string> kept;
  const std::string text = work + (" (" + std::string(cause).substr(0, 200) + ")");
  return kept.size() < most_kept || kept.contains(text) ? kept.insert(text).first->c_str() : work;
}

}  // namespace

Incident open_refused(const Credentials& peer, const char* why) {
  return {.refusal = {.reason = Reason::open_refused, .actual = peer.uid, .field = why},
          .owner = {peer.uid, static_cast<uint32_t>(peer.pid)}};
}

ProcessWatch::ProcessWatch(EventLoop& loop, Fd pidfd, Callback ended)
    : pidfd_(std::move(pidfd)), waiter_(loop, pidfd_.get()) {
  waiter_.when_readable(std::move(ended));
}

// The reply that a connection is owed.
class Server::Debt {
 public:
  explicit Debt(std::weak_ptr<Connection> creditor) : creditor_(std::move(creditor)) {}
  Debt(const Debt&) = delete;
  ~Debt();

  void pay(Message reply);

 private:
  std::weak_ptr<Connection> creditor_;
};

class Server::Connection : public std::enable_shared_from_this<Connection> {
 public:
  Connection(Server& server, Fd socket, const Credentials& peer, Descriptors::Lease lease)
      : server_(server),
        lease_(std::move(lease)),
        socket_(std::move(socket)),
        peer_(peer),
        waiter_(server.loop_, socket_.get()) {
    wait_for_request();
    ++server_.per_user_[peer_.uid];
  }
  ~Connection() { --server_.per_user_[peer_.uid]; }

  void on_reply(Message reply) {
    is_owed_ = false;
    guard([&] {
      // The CLI may use the spare memory, so that a person can still ask what is wrong.
      const bool drew = spare_memory::draws() != draws_before_ && kind_ != Request::json;
      if (drew && !spare_memory::refill()) end("the daemon is out of memory");
      respond(std::move(reply));
    });
  }

  // This waits for the loop, which no longer runs if the reply was dropped because it stopped.
  void on_no_reply() {
    is_owed_ = false;
    close_soon();
  }

 private:
  // A failure in `step` costs this client alone.
  template <class Step>
  void guard(Step step) {
    const auto self = shared_from_this();
    try {
      step();
    } catch (const std::exception& error) {
      if (!is_owed_) close_soon();  // Otherwise a task may still use the session.
      end(error.what());
    }
  }

  // Whatever the connection waits for next finds the socket shut, and closes it.
  void end(const char* cause) {
    if (std::exchange(ended_, true)) return;
    if (session_) session_->was_ended = true;
    shutdown(socket_.get(), SHUT_RDWR);
    log::warning("ended a client (pid " + std::to_string(peer_.pid) + ", user " +
                 std::to_string(peer_.uid) + "): " + cause);
    const char* work = kind_ == Request::open_context   ? "verbs"
                       : kind_ == Request::open_channel ? "rdma_cm commands"
                                                        : "commands";
    server_.report_({.refusal = {.reason = Reason::client_ended, .field = with_cause(work, cause)},
                     .owner = {peer_.uid, static_cast<uint32_t>(peer_.pid)}});
  }

  void close_soon() {
    server_.loop_.attempt([this] {
      server_.loop_.defer([weak = weak_from_this()] {
        const auto self = weak.lock();
        if (!self) return;
        self->close();
        self->end("its request was dropped with no answer");
      });
    });
  }

  void wait_for_request() {
    waiter_.when_readable([this] { guard([this] { read_request(); }); });
  }

  void read_request() {
    if (ended_) return close();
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
    const auto debt = std::make_shared<Debt>(weak_from_this());
    is_owed_ = true;
    draws_before_ = spare_memory::draws();
    try {
      if (!session_) start_session(static_cast<Request>(request.code));
      session_->on_request(std::move(request),
                           [debt](Message reply) { debt->pay(std::move(reply)); });
    } catch (const std::system_error& error) {
      debt->pay({static_cast<uint32_t>(error.code().value())});
    }
  }

  void start_session(Request kind) {
    if (kind != Request::json && kind != Request::open_context && kind != Request::open_channel)
      server_.refuse(EPROTO,
                     open_refused(peer_, "its first request is none that this daemon knows"));
    kind_ = kind;
    session_ = server_.factory_(kind, peer_);
    session_->end_client = [this](const char* cause) { end(cause); };
    if (kind == Request::json) return;
    // A forked child may keep the socket open after its parent has died. With no pidfd, the socket
    // alone tells.
    if (Fd process = peer_process(socket_.get()))
      process_.emplace(server_.loop_, std::move(process), [this] { close(); });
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
      if (count < 0 && errno == EAGAIN)
        return waiter_.when_writable([this] { guard([this] { write_reply(); }); });
      if (count < 0) {
        // The session may be on the stack, so the next read does the closing.
        shutdown(socket_.get(), SHUT_RDWR);
        break;
      }
      written_ += static_cast<size_t>(count);
      outgoing_.fds.clear();
    }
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
  Request kind_ = Request::json;
  uint64_t draws_before_ = 0;  // Of spare memory, before the latest request.
  bool is_owed_ = false;
  bool ended_ = false;
  std::unique_ptr<Session> session_;
};

Server::Debt::~Debt() {
  if (const auto connection = creditor_.lock()) connection->on_no_reply();
}

void Server::Debt::pay(Message reply) {
  if (const auto connection = std::exchange(creditor_, {}).lock())
    connection->on_reply(std::move(reply));
}

Server::Server(EventLoop& loop, Descriptors& descriptors, std::deque<Listener>& listeners,
               std::optional<gid_t> group, Factory factory,
               std::function<void(const Incident&)> report)
    : loop_(loop),
      descriptors_(descriptors),
      group_(group),
      factory_(std::move(factory)),
      report_(std::move(report)) {
  for (const Listener& listener : listeners) wait_on(doors_.emplace_back(loop, listener.fd()));
}

Server::~Server() = default;

void Server::wait_on(Door& door) {
  door.waiter.when_readable([this, &door] { accept_from(door); });
}

void Server::accept_from(Door& door) {
  Fd socket(accept4(door.fd, nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
  if (!socket && (errno == EMFILE || errno == ENFILE)) {
    door.pause.after(std::chrono::seconds(1), [this, &door] { wait_on(door); });
    return log::warning("out of file descriptors: new connections wait. Raise `ulimit -n`");
  }
  wait_on(door);
  if (!socket) return;
  spare_memory::refill();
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
  if (!peer.is_trusted() && !(group_ && peer_is_in_group(socket, *group_))) {
    Incident stranger = open_refused(
        peer, "the daemon admits only its own user, root, and the members of [daemon] group");
    stranger.owner.uid = geteuid();  // The journal keeps entries by user, and strangers are many.
    refuse(EACCES, stranger);
  }
  if (per_user_[peer.uid] == connections_per_user) {
    refuse(EMFILE,
           open_refused(peer, "this user has all the connections to the daemon that one may have"));
  }
  // The socket, the process's pidfd, and the one that a request may carry.
  return descriptors_.take_for_connection(peer.uid, 3);
}

void Server::refuse(int error, const Incident& incident) const {
  report_(incident);
  throw std::system_error(error, std::generic_category());
}

}  // namespace uroce::emulator
