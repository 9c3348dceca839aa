// The CLI's connection to a daemon.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <vector>

#include "cli/daemon_names.hpp"
#include "common/protocol.hpp"
#include "emulator/server/sockets.hpp"

namespace uroce::cli {

// The daemon closed the connection, as it does when it stops.
struct DaemonGone : std::runtime_error {
  DaemonGone() : std::runtime_error("the daemon closed the connection") {}
};

struct CommonFlags;
// It names the device, if the flags do.
nlohmann::ordered_json request_for(const CommonFlags& common, const std::string& command);

class Client {
 public:
  // Tries --socket, else UROCE_SOCKET, else the user's socket, else the system's if it admits us.
  static std::optional<Client> find(const std::string& socket_flag);
  // Throws if there is no daemon.
  static Client require(const std::string& socket_flag);

  const std::string& socket_name() const { return name_; }
  // Returns the result, or throws the daemon's error. `fd` goes along with the request.
  nlohmann::ordered_json call(const nlohmann::ordered_json& request, const Fd& fd = {});
  // One request and its reply, as bytes.
  std::vector<uint8_t> exchange(protocol::Request kind, std::string text, const Fd& fd = {});
  int fd() const { return socket_.get(); }

 private:
  Client(std::string name, Fd socket);
  void receive(void* into, size_t size);

  std::string name_;
  Fd socket_;
};

}  // namespace uroce::cli
