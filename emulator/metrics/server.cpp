#include "emulator/metrics/server.hpp"

#include <netinet/in.h>
#include <sys/socket.h>

#include <utility>  // Boost 1.74's Asio needs it first.

#include <boost/asio/generic/stream_protocol.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/beast/core/flat_static_buffer.hpp>
#include <boost/beast/http/empty_body.hpp>
#include <boost/beast/http/read.hpp>
#include <boost/beast/http/string_body.hpp>
#include <boost/beast/http/write.hpp>

#include "emulator/runtime/log.hpp"

namespace uroce::emulator {
namespace {

namespace http = boost::beast::http;

// A named executor is cheaper to compile than Asio's default, which can hold any.
using HttpSocket = boost::asio::basic_stream_socket<boost::asio::generic::stream_protocol,
                                                    boost::asio::io_context::executor_type>;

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
        socket_(server.loop_.context(), HttpSocket::protocol_type(AF_UNSPEC, IPPROTO_TCP),
                socket.get()),
        deadline_(server.loop_) {
    socket.release();
    request_.header_limit(max_request_bytes);
  }

  void start() {
    deadline_.after(connection_lifetime, [this] {
      if (socket_.is_open()) close();
    });
    http::async_read_header(socket_, input_, request_, then(&Connection::answer));
  }

  bool wants_page() const { return wants_page_; }

  void reply(http::status status, const std::string& body) {
    wants_page_ = false;
    reply_.result(status);
    reply_.set(http::field::content_type, "text/plain; version=0.0.4; charset=utf-8");
    reply_.set(http::field::allow, "GET, HEAD");
    reply_.keep_alive(false);
    reply_.content_length(body.size());
    if (request_.get().method() != http::verb::head) reply_.body() = body;
    http::async_write(socket_, reply_, then(&Connection::end_output));
  }

  void close_socket() {
    Error ignored;
    socket_.close(ignored);
  }

  void close() {
    close_socket();
    server_.connections_.remove(shared_from_this());
  }

 private:
  using Error = boost::system::error_code;
  using Step = void (Connection::*)(const Error&);

  // An operation uses the connection's buffers until it completes, so it keeps the connection
  // alive. A closed one takes no further step, as its server may be gone.
  struct Next {
    std::shared_ptr<Connection> connection;
    Step step;

    void operator()(const Error& error, size_t /*bytes*/) const {
      if (connection->socket_.is_open()) (*connection.*step)(error);
    }
  };
  Next then(Step step) { return {shared_from_this(), step}; }

  void answer(const Error& error) {
    if (error == http::error::header_limit || error == http::error::buffer_overflow)
      return reply(http::status::request_header_fields_too_large, "The request is too long.\n");
    if (error == http::error::end_of_stream) return close();
    // If it was the socket that failed, so does this reply.
    if (error) return reply(http::status::bad_request, "Bad request: " + error.message() + ".\n");
    const auto& request = request_.get();
    if (request.method() != http::verb::get && request.method() != http::verb::head)
      return reply(http::status::method_not_allowed, "Use GET /metrics.\n");
    if (request.target().substr(0, request.target().find('?')) != "/metrics")
      return reply(http::status::not_found, "The metrics are at /metrics.\n");
    wants_page_ = true;
    server_.request_page();
  }

  void end_output(const Error& error) {
    Error ignored;
    socket_.shutdown(HttpSocket::shutdown_send, ignored);
    discard_input(error);
  }

  // Closing with input unread would reset the connection, and could lose the reply.
  void discard_input(const Error& error) {
    if (error) return close();
    input_.clear();
    socket_.async_read_some(input_.prepare(input_.max_size()), then(&Connection::discard_input));
  }

  MetricsServer& server_;
  HttpSocket socket_;
  Timer deadline_;
  boost::beast::flat_static_buffer<max_request_bytes> input_;
  http::request_parser<http::empty_body> request_;
  bool wants_page_ = false;
  http::response<http::string_body> reply_;
};

MetricsServer::MetricsServer(EventLoop& loop, const std::optional<MetricsAddress>& address)
    : loop_(loop), listener_(address ? listen_on(*address) : Fd()), pause_(loop) {}

MetricsServer::~MetricsServer() {
  for (const auto& connection : connections_) connection->close_socket();
}

void MetricsServer::start(Source source) {
  if (!listener_) return;
  source_ = std::move(source);
  waiter_.emplace(loop_, listener_.get());
  wait();
}

void MetricsServer::wait() {
  waiter_->when_readable([this] { accept_one(); });
}

// The oldest connection makes way, so that idle ones cannot keep a scraper out. The accept is
// not Asio's, which cannot set close-on-exec.
void MetricsServer::accept_one() {
  Fd socket(accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
  if (!socket && (errno == EMFILE || errno == ENFILE)) {
    log::warning("out of file descriptors: requests for metrics wait. Raise `ulimit -n`");
    return pause_.after(std::chrono::seconds(1), [this] { wait(); });
  }
  wait();
  if (!socket) return;
  if (connections_.size() == max_connections) connections_.front()->close();
  connections_.push_back(std::make_shared<Connection>(*this, std::move(socket)));
  connections_.back()->start();
}

// Requests that overlap share a page, so the lcores are asked for one at a time.
void MetricsServer::request_page() {
  if (std::exchange(making_page_, true)) return;
  source_([this](const std::string& page) {
    making_page_ = false;
    for (const auto& connection : connections_) {
      if (connection->wants_page()) connection->reply(http::status::ok, page);
    }
  });
}

}  // namespace uroce::emulator
