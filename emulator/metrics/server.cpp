#include "emulator/metrics/server.hpp"

#include <fmt/format.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include "emulator/runtime/log.hpp"

namespace uroce::emulator {
namespace {

constexpr size_t max_connections = 16;
constexpr size_t max_request_bytes = 8192;
constexpr Duration connection_lifetime = std::chrono::seconds(10);

Fd listen_on(const MetricsAddress& address) {
  const bool v4 = address.ip.is_v4();
  Fd listener(socket(v4 ? AF_INET : AF_INET6, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  const auto bind_to = [&](const auto& name) {
    const int on = 1;
    setsockopt(listener.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
    return bind(listener.get(), reinterpret_cast<const sockaddr*>(&name), sizeof name) == 0;
  };
  const uint16_t port = htons(address.port);
  const sockaddr_in name4{AF_INET, port, load<in_addr>(address.ip.v4()), {}};
  const sockaddr_in6 name6{AF_INET6, port, 0, load<in6_addr>(&address.ip), 0};
  if (!listener || !(v4 ? bind_to(name4) : bind_to(name6)) ||
      listen(listener.get(), SOMAXCONN) != 0) {
    throw_errno("cannot serve metrics on " + address.text());
  }
  return listener;
}

}  // namespace

// One request, one reply.
class MetricsServer::Connection : public std::enable_shared_from_this<Connection> {
 public:
  Connection(MetricsServer& server, Fd socket)
      : server_(server),
        socket_(std::move(socket)),
        waiter_(server.loop_, socket_.get()),
        deadline_(server.loop_) {
    deadline_.after(connection_lifetime, [this] { close(); });
    waiter_.when_readable([this] { read_request(); });
  }

  bool wants_page() const { return wants_page_; }

  void reply(const char* status, std::string_view body) {
    wants_page_ = false;
    reply_ = fmt::format(
        "HTTP/1.1 {}\r\nContent-Type: text/plain; version=0.0.4; charset=utf-8\r\n"
        "Content-Length: {}\r\nAllow: GET, HEAD\r\nConnection: close\r\n\r\n{}",
        status, body.size(), request_.starts_with("HEAD ") ? "" : body);
    write_reply();
  }

 private:
  void read_request() {
    std::array<char, max_request_bytes> block;
    const ssize_t count = recv(socket_.get(), block.data(), block.size() - request_.size(), 0);
    if (count == 0 || (count < 0 && errno != EAGAIN)) return close();
    if (count > 0) request_.append(block.data(), static_cast<size_t>(count));
    const auto has = [&](const char* text) { return request_.find(text) != std::string::npos; };
    if (has("\r\n\r\n") || has("\n\n")) return answer();
    if (request_.size() == max_request_bytes)
      return reply("431 Request Header Fields Too Large", "The request is too long.\n");
    waiter_.when_readable([this] { read_request(); });
  }

  void answer() {
    if (!request_.starts_with("GET ") && !request_.starts_with("HEAD "))
      return reply("405 Method Not Allowed", "Use GET /metrics.\n");
    const std::string_view target = std::string_view(request_).substr(request_.find(' ') + 1);
    if (target.substr(0, target.find_first_of(" ?\r\n")) != "/metrics")
      return reply("404 Not Found", "The metrics are at /metrics.\n");
    wants_page_ = true;
    server_.request_page();
  }

  void write_reply() {
    while (written_ < reply_.size()) {
      const ssize_t count =
          send(socket_.get(), &reply_[written_], reply_.size() - written_, MSG_NOSIGNAL);
      if (count < 0 && errno == EAGAIN) return waiter_.when_writable([this] { write_reply(); });
      if (count < 0) return close();
      written_ += static_cast<size_t>(count);
    }
    shutdown(socket_.get(), SHUT_WR);
    await_end();
  }

  // Closing with input unread would reset the connection, and could lose the reply.
  void await_end() {
    std::array<char, max_request_bytes> unread;
    const ssize_t count = recv(socket_.get(), unread.data(), unread.size(), 0);
    if (count == 0 || (count < 0 && errno != EAGAIN)) return close();
    waiter_.when_readable([this] { await_end(); });
  }

  void close() { server_.connections_.remove(shared_from_this()); }

  MetricsServer& server_;
  Fd socket_;
  Waiter waiter_;
  Timer deadline_;
  std::string request_;
  bool wants_page_ = false;
  std::string reply_;
  size_t written_ = 0;
};

MetricsServer::MetricsServer(EventLoop& loop, const std::optional<MetricsAddress>& address)
    : loop_(loop), listener_(address ? listen_on(*address) : Fd()), pause_(loop) {}

void MetricsServer::start(Source source) {
  if (!listener_) return;
  source_ = std::move(source);
  waiter_.emplace(loop_, listener_.get());
  wait();
}

void MetricsServer::wait() {
  waiter_->when_readable([this] { accept_one(); });
}

// The oldest connection makes way, so that idle ones cannot keep a scraper out.
void MetricsServer::accept_one() {
  Fd socket(accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
  if (!socket && (errno == EMFILE || errno == ENFILE)) {
    log::warning("out of file descriptors: requests for metrics wait. Raise `ulimit -n`");
    return pause_.after(std::chrono::seconds(1), [this] { wait(); });
  }
  wait();
  if (!socket) return;
  if (connections_.size() == max_connections) connections_.pop_front();
  connections_.push_back(std::make_shared<Connection>(*this, std::move(socket)));
}

// Requests that overlap share a page, so the lcores are asked for one at a time.
void MetricsServer::request_page() {
  if (std::exchange(making_page_, true)) return;
  source_([this](const std::string& page) {
    making_page_ = false;
    // A copy, since a reply may close its connection.
    for (const auto& connection : std::list(connections_)) {
      if (connection->wants_page()) connection->reply("200 OK", page);
    }
  });
}

}  // namespace uroce::emulator
