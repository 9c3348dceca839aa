// `uroce run` and `uroce env`.
#include <sys/wait.h>

#include <random>
#include <thread>

#include "cli/actions.hpp"
#include "cli/client.hpp"
#include "cli/init.hpp"
#include "cli/on_demand.hpp"
#include "cli/preloading.hpp"
#include "common/json.hpp"
#include "common/printable.hpp"
#include "common/protocol.hpp"
#include "common/values.hpp"

namespace uroce::cli {
namespace {

namespace fs = std::filesystem;

using Variables = std::map<std::string, std::string>;

// A script that adopts orphans may have adopted an earlier run's daemon before it became this
// command, whose wait() would then never end. An idle one makes way.
bool dismiss_if_adopted(Client& client) {
  const pid_t daemon = peer_of(client.fd()).pid;
  siginfo_t state{};
  const bool is_child =
      daemon != 0 && waitid(P_PID, daemon, &state, WEXITED | WNOHANG | WNOWAIT) == 0;
  if (!is_child || client.call({{"command", "yield"}}) != true) return false;
  waitpid(daemon, nullptr, 0);
  return true;
}

// Asks the daemon to count a process as a run, and starts a daemon if there is none. One that is
// starting or stopping holds the socket for a moment, hence the tries.
std::pair<std::string, Json> begin_run(const std::string& socket_flag, const Json& request) {
  const Fd process = open_process(request.at("pid"));
  const std::string chosen = chosen_socket_name(socket_flag);
  std::string complaint = "it keeps stopping";
  for (int tries = 0; tries < 6; ++tries) {
    try {
      if (auto client = Client::find(socket_flag); client && !dismiss_if_adopted(*client))
        return {client->socket_name(), client->call(request, process)};
      const std::string said = start_daemon_on_demand(chosen.empty() ? user_socket_name() : chosen);
      if (!said.empty()) complaint = trimmed(said.substr(said.starts_with("uroce: ") ? 7 : 0));
    } catch (const DaemonGone&) {
      std::this_thread::sleep_for(std::chrono::milliseconds(20));
    }
  }
  throw std::runtime_error("cannot start a daemon: " + complaint);
}

std::string existing(const char* variable) {
  const char* value = std::getenv(variable);
  return value != nullptr ? value : "";
}

// `ours`, with what the variable has already, unless that includes it.
std::string merged(const char* variable, const std::string& ours, bool first = false) {
  const std::string theirs = existing(variable);
  return theirs.find(ours) != std::string::npos ? theirs
         : theirs.empty()                       ? ours
         : first                                ? ours + ":" + theirs
                                                : theirs + ":" + ours;
}

void check_preloading(const std::string& command, const std::string& shim) {
  const std::string obstacle = why_not_preloaded(command, shim);
  if (obstacle.empty()) return;
  std::fprintf(
      stderr, "uroce: warning: %s, so the shim is not loaded into it, and it will find no device\n",
      printable(obstacle).c_str());
}

// `command` is the first that will run with them.
Variables variables_for(const std::string& socket_flag, const Json& request,
                        const std::string& command) {
  const auto [socket, run] = begin_run(socket_flag, request);
  if ((request.contains("rate") || request.contains("delay")) && !run.contains("warnings"))
    throw std::runtime_error("the running daemon is of a version that lacks --rate and --delay");
  for (const std::string& warning : run.value("warnings", std::vector<std::string>{}))
    std::fprintf(stderr, "uroce: warning: %s\n", printable(warning).c_str());
  const std::string shim = run.at("shim");
  if (!fs::exists(shim)) throw std::runtime_error("the daemon's shim is missing: " + shim);
  const std::string sysfs = run.at("sysfs");
  if (!fs::exists(sysfs)) {
    throw std::runtime_error("the daemon's folder " + sysfs +
                             " is not visible here; share it with this container");
  }
  check_preloading(command, shim);
  // A library in front of the shim would pass its calls to libc, past the quiet hooks.
  return {{"LD_PRELOAD", merged("LD_PRELOAD", shim, true)},
          {"SYSFS_PATH", sysfs},
          {protocol::sysfs_variable, sysfs},
          {protocol::socket_variable, socket},
          {protocol::run_variable, run.at("run").dump()},
          // Otherwise a program built with ASan refuses to start beside any preloaded library.
          {"ASAN_OPTIONS", merged("ASAN_OPTIONS", "verify_asan_link_order=0")},
          // The shim's watcher makes every fork a multi-threaded one.
          {"TSAN_OPTIONS", merged("TSAN_OPTIONS", "die_after_fork=0")}};
}

Json run_request(const RunFlags& flags, const std::vector<nic::FaultFields>& faults, pid_t pid) {
  Json request{{"command", "run"},
               {"faults", faults},
               {"only", flags.only},
               {"within", existing(protocol::sysfs_variable)},
               {"within_run", parse_number(existing(protocol::run_variable)).value_or(0)},
               {"pid", pid}};
  if (flags.devices) request["devices"] = *flags.devices;
  if (flags.link.rate) request["rate"] = *flags.link.rate;
  if (flags.link.delay) request["delay"] = *flags.link.delay;
  return request;
}

std::string quoted_for_shell(const std::string& value) {
  if (value.find_first_of(" \t\n\"'`$\\;&|<>()*?[]#~!{}") == std::string::npos) return value;
  std::string text = "'";
  for (const char letter : value) text += letter == '\'' ? "'\\''" : std::string(1, letter);
  return text + "'";
}

}  // namespace

// The command takes this process's place, so signals, the terminal and the exit status are its own.
int run_command(const CommonFlags& common, const RunFlags& flags) {
  if (flags.command.empty())
    throw std::invalid_argument("name a command: uroce run -- ibv_devinfo");
  if (flags.capture == "-")
    throw std::invalid_argument("--capture needs a file: standard output is the command's");
  if (getpid() == 1) continue_under_init();
  std::vector<nic::FaultFields> faults = flags.faults;
  const std::string seed = flags.seed.empty() ? std::to_string(std::random_device{}()) : flags.seed;
  for (nic::FaultFields& fault : faults) {
    if (fault.contains("probability")) fault.try_emplace("seed", seed);
  }
  const Variables variables =
      variables_for(common.socket, run_request(flags, faults, getpid()), flags.command[0]);
  if (flags.seed.empty() && faults != flags.faults)
    std::fprintf(stderr, "uroce: --seed %s repeats this run's faults\n", seed.c_str());
  if (flags.capture) {
    capture_run(variables.at(protocol::socket_variable),
                static_cast<uint32_t>(std::stoul(variables.at(protocol::run_variable))),
                *flags.capture);
  }
  for (const auto& [name, value] : variables) {
    setenv(name.c_str(), value.c_str(), 1);
  }
  std::vector<char*> arguments;
  arguments.reserve(flags.command.size() + 1);
  for (const std::string& word : flags.command)
    arguments.push_back(const_cast<char*>(word.c_str()));
  arguments.push_back(nullptr);
  execvp(arguments[0], arguments.data());
  const int error = errno;
  std::fprintf(stderr, "uroce: cannot run %s: %s\n", arguments[0], std::strerror(error));
  return error == ENOENT ? 127 : 126;  // As a shell would.
}

// The run is the caller's, so that a daemon started here lasts as long as the calling shell. The
// system's own `env` stands for the programs that the shell will start.
void show_variables(const CommonFlags& common, const RunFlags& flags, bool plain) {
  Json request = run_request(flags, {}, getppid());
  request["shell"] = true;
  const Variables variables = variables_for(common.socket, request, "env");
  if (common.json) {
    std::puts(json_text(variables, 2).c_str());
    return;
  }
  for (const auto& [name, value] : variables) {
    std::printf("%s%s=%s\n", plain ? "" : "export ", name.c_str(),
                (plain ? value : quoted_for_shell(value)).c_str());
  }
}

}  // namespace uroce::cli
