// Whether a daemon answers on the socket, or could be started on it.
#include <fmt/format.h>

#include "cli/client.hpp"
#include "cli/doctor/checks.hpp"
#include "common/json.hpp"

namespace uroce::cli::doctor {
namespace {

namespace fs = std::filesystem;

constexpr const char* use_another = "name another with --socket or UROCE_SOCKET.";

Finding check_daemon(Client& client, std::optional<RunningDaemon>& daemon) {
  const std::string version = client.call({{"command", "hello"}});
  const Json status = client.call({{"command", "status"}});
  const Json run = client.call({{"command", "run"}, {"faults", Json::array()}});
  daemon = RunningDaemon{run.at("shim"), run.at("sysfs"), client.socket_name()};
  for (const Json& port : status.at("ports")) {
    daemon->ports.push_back({port.at("name"), port.at("driver")});
    for (const std::string text : port.at("addresses")) {
      const auto address = Cidr::parse(text);
      if (address && !address->ip.is_link_local())
        daemon->ports.back().addresses.push_back(*address);
    }
  }
  const std::string found =
      fmt::format("A daemon (pid {}) answers on {}", status.at("pid").dump(), client.socket_name());
  if (version == UROCE_VERSION) return ok(found + ".");
  return warning({found + ", but it is version " + version + " and this is " UROCE_VERSION ".",
                  "restart the daemon."});
}

Finding check_vacancy(const std::string& name) {
  if (name[0] != '@') {
    std::error_code absent;
    const fs::file_status file = fs::symlink_status(name, absent);
    if (fs::exists(file) && !fs::is_socket(file))
      return fault({name + " exists, and is not a socket.", use_another});
    const std::string folder = fs::path(name).parent_path();
    if (faccessat(AT_FDCWD, (folder + "/").c_str(), W_OK | X_OK, AT_EACCESS) != 0) {
      return fault({fmt::format("No daemon is on {}, and none can be: {}: {}.", name, folder,
                                std::strerror(errno)),
                    std::string("start the daemon that should be there, or ") + use_another});
    }
    if (fs::is_socket(file)) {
      return ok("Nothing listens on " + name +
                ": its daemon was killed. `uroce serve` or `uroce run` replaces it.");
    }
  }
  return ok("No daemon is on " + name + "; `uroce serve` or `uroce run` starts one.");
}

}  // namespace

Finding check_socket(const std::string& socket_flag, std::optional<RunningDaemon>& daemon) {
  const std::string chosen = chosen_socket_name(socket_flag);
  try {
    if (auto client = Client::find(socket_flag)) return check_daemon(*client, daemon);
    const Fd system = chosen.empty() ? connect_to(system_socket_name) : Fd();
    if (system && peer_of(system.get()).uid == 0) {
      return warning(
          {"The system's daemon does not admit this user, so `uroce run` would start a loopback "
           "device instead.",
           "join the group that [daemon] group names in its config, and log in again."});
    }
    return check_vacancy(chosen.empty() ? user_socket_name() : chosen);
  } catch (const std::exception& error) {
    return fault({fmt::format("The socket is unusable: {}.", error.what()), use_another});
  }
}

}  // namespace uroce::cli::doctor
