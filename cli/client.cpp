#include "cli/client.hpp"

#include "cli/actions.hpp"
#include "common/bytes.hpp"
#include "common/json.hpp"

namespace uroce::cli {
namespace {

constexpr int patience_seconds = 20;

struct NotAdmitted : std::runtime_error {
  using std::runtime_error::runtime_error;
};

}  // namespace

Json request_for(const CommonFlags& common, const std::string& command) {
  Json request{{"command", command}};
  if (common.device) request["device"] = *common.device;
  return request;
}

Client::Client(std::string name, Fd socket) : name_(std::move(name)), socket_(std::move(socket)) {
  const timeval patience{patience_seconds, 0};
  setsockopt(socket_.get(), SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
  setsockopt(socket_.get(), SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);
}

std::optional<Client> Client::find(const std::string& socket_flag) {
  const std::string chosen = chosen_socket_name(socket_flag);
  const std::string name = chosen.empty() ? user_socket_name() : chosen;
  if (Fd socket = connect_to(name)) {
    // Anyone can take an abstract name, and a verbs program gives its daemon its memory.
    const Credentials daemon = peer_of(socket.get());
    if (!daemon.is_trusted()) {
      throw std::runtime_error(
          "the socket " + name + " belongs to user " + std::to_string(daemon.uid) +
          "; uroce trusts only your own daemon and root's. Use another --socket");
    }
    return Client(name, std::move(socket));
  }
  Fd socket = chosen.empty() ? connect_to(system_socket_name) : Fd();
  if (!socket || peer_of(socket.get()).uid != 0) return std::nullopt;
  Client system(system_socket_name, std::move(socket));
  try {
    system.call({{"command", "hello"}});
  } catch (const NotAdmitted&) {
    return std::nullopt;
  }
  return system;
}

Client Client::require(const std::string& socket_flag) {
  if (auto client = find(socket_flag)) return std::move(*client);
  const std::string chosen = chosen_socket_name(socket_flag);
  throw std::runtime_error(
      "no daemon is running " +
      (chosen.empty() ? "for this user in this network namespace" : "on the socket " + chosen) +
      ". Start one with `uroce serve`");
}

Json Client::call(const Json& request, const Fd& fd) {
  Json reply = Json::parse(exchange(protocol::Request::json, json_text(request), fd));
  if (!reply.contains("error")) return std::move(reply.at("result"));
  const std::string error = reply["error"];
  if (reply.value("usage", false)) throw std::invalid_argument(error);
  throw std::runtime_error(error);
}

std::vector<uint8_t> Client::exchange(protocol::Request kind, std::string text, const Fd& fd) {
  protocol::Header header{static_cast<uint32_t>(kind), static_cast<uint32_t>(text.size())};
  text.insert(0, reinterpret_cast<const char*>(&header), sizeof header);
  // A daemon that refuses us has said so and closed, so a failure here shows in the reply.
  for (std::string_view rest = text; !rest.empty();) {
    iovec part{const_cast<char*>(rest.data()), rest.size()};
    msghdr message{.msg_iov = &part, .msg_iovlen = 1};
    const int passed = fd.get();
    protocol::FdSpace space;
    space.attach(message, &passed, fd && rest.size() == text.size() ? 1 : 0);
    const ssize_t count = sendmsg(socket_.get(), &message, MSG_NOSIGNAL);
    if (count < 0 && errno != EINTR) break;
    if (count > 0) rest.remove_prefix(static_cast<size_t>(count));
  }
  receive(&header, sizeof header);
  if (header.code == EMFILE) {
    throw std::runtime_error("this user has too many connections to the daemon on " + name_ +
                             ". End some programs, or raise the daemon's `ulimit -Hn`");
  }
  if (header.code == EACCES) {
    throw NotAdmitted("the daemon on " + name_ +
                      " does not admit this user. [daemon] group in its config names who may");
  }
  if (header.code != 0)
    throw std::system_error(static_cast<int>(header.code), std::generic_category(),
                            "the daemon refused");
  std::vector<uint8_t> reply(header.length);
  receive(reply.data(), reply.size());
  return reply;
}

void Client::receive(void* into, size_t size) {
  for (MutableBytes rest(static_cast<uint8_t*>(into), size); !rest.empty();) {
    const ssize_t count = recv(socket_.get(), rest.data(), rest.size(), 0);
    if (count > 0) {
      rest = rest.subspan(static_cast<size_t>(count));
    } else if (count < 0 && errno == EAGAIN) {
      // Process 1 is systemd, which holds the service's socket.
      const pid_t pid = peer_of(socket_.get()).pid;
      throw std::runtime_error(
          "the daemon" + (pid > 1 ? " (pid " + std::to_string(pid) + ")" : "") +
          " gave no answer in " + std::to_string(patience_seconds) + " seconds");
    } else if (count == 0 || errno != EINTR) {
      throw DaemonGone();
    }
  }
}

}  // namespace uroce::cli
