// Whether a program gets to the device: by the variables of this environment, and by trying.
#include <fmt/format.h>
#include <sys/wait.h>

#include <boost/algorithm/string/classification.hpp>
#include <boost/algorithm/string/split.hpp>
#include <csignal>

#include "cli/doctor/checks.hpp"
#include "common/fd.hpp"
#include "common/protocol.hpp"

namespace uroce::cli::doctor {
namespace {

namespace fs = std::filesystem;

constexpr const char* set_again = "set them again: eval \"$(uroce env)\", or use `uroce run`.";

std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

// Empty if LD_PRELOAD names none.
fs::path preloaded_shim() {
  const std::string list = variable("LD_PRELOAD");
  std::vector<std::string> libraries;
  boost::split(libraries, list, boost::is_any_of(": "));
  for (const std::string& library : libraries) {
    if (fs::path(library).filename() == "liburoce-shim.so") return library;
  }
  return {};
}

// What the child's status says.
dpdk::Obstacle obstacle_of(const std::string& node, int status) {
  const std::string cause = "A program cannot open " + node + ": ";
  if (WIFSIGNALED(status)) {
    return {cause + (WTERMSIG(status) == SIGALRM
                         ? "the daemon gives no answer."
                         : fmt::format("it dies of \"{}\".", strsignal(WTERMSIG(status)))),
            "restart the daemon."};
  }
  if (WEXITSTATUS(status) == EPROTO) {
    return {cause + "the shim is of another build than the running daemon.", "restart the daemon."};
  }
  return {
      cause + std::strerror(WEXITSTATUS(status)) + ".",
      "`uroce why` has the cause if the daemon refused; otherwise see this shell's `ulimit -a`."};
}

// Returns the child's status.
int try_to_open(const std::string& node, const RunningDaemon& daemon) {
  constexpr unsigned patience_seconds = 20;
  const std::string program = fs::read_symlink("/proc/self/exe");
  const pid_t child = fork();
  if (child < 0) throw_errno("cannot start a process");
  if (child == 0) {
    setenv("LD_PRELOAD", daemon.shim.c_str(), 1);
    setenv(protocol::socket_variable, daemon.socket.c_str(), 1);
    setenv(protocol::sysfs_variable, daemon.sysfs.c_str(), 1);
    alarm(patience_seconds);
    execl(program.c_str(), "uroce", "doctor", "--open", node.c_str(), nullptr);
    _exit(errno);
  }
  int status = 0;
  waitpid(child, &status, 0);
  return status;
}

}  // namespace

Finding check_variables(const std::string& socket_flag,
                        const std::optional<RunningDaemon>& daemon) {
  const fs::path shim = preloaded_shim();
  const std::string sysfs = variable(protocol::sysfs_variable);
  if (shim.empty() && sysfs.empty() && variable(protocol::run_variable).empty()) {
    return ok(
        "Not set here: a program finds the device only under `uroce run`, or after eval \"$(uroce "
        "env)\".");
  }
  if (shim.empty()) {
    return fault({"The variables of `uroce run` are set, but LD_PRELOAD does not name the shim.",
                  set_again});
  }
  for (const char* name : {protocol::socket_variable, protocol::sysfs_variable}) {
    if (variable(name).empty())
      return fault({fmt::format("LD_PRELOAD names the shim, but {} is not set.", name), set_again});
  }
  std::error_code absent;
  if (shim.has_parent_path() && !fs::exists(shim, absent))
    return fault({"LD_PRELOAD names " + shim.string() + ", which is not there.", set_again});
  const std::string socket = variable(protocol::socket_variable);
  if (!socket_flag.empty() && socket_flag != socket)
    return ok("They are set for the daemon on " + socket + ", which was not examined.");
  if (!daemon)
    return fault({"They are set for a daemon on " + socket + ", where none answers.", set_again});
  // A run that names its devices has a folder within that.
  if (!(sysfs + "/").starts_with(daemon->sysfs + "/")) {
    return fault({fmt::format("{} is {}, but the daemon's folder is {}.", protocol::sysfs_variable,
                              sysfs, daemon->sysfs),
                  set_again});
  }
  if (shim.has_parent_path() && !fs::equivalent(shim, daemon->shim, absent)) {
    return fault(
        {"LD_PRELOAD names " + shim.string() + ", but the daemon's shim is " + daemon->shim + ".",
         set_again});
  }
  return ok("They lead to the daemon on " + socket + ".");
}

Finding check_device(const RunningDaemon& daemon) {
  std::error_code error;
  const fs::directory_iterator nodes(daemon.sysfs + "/dev/infiniband", error);
  if (nodes == fs::directory_iterator()) {
    return fault({"The daemon's folder " + daemon.sysfs + " has lost the device's nodes.",
                  "restart the daemon, and keep cleaners out of its folder."});
  }
  bool has_device = false;
  for (const fs::path& file : nodes) {
    has_device |= file.filename().string().starts_with("uverbs");
    const std::string node = "/dev/infiniband" / file.filename();
    if (const int status = try_to_open(node, daemon)) return fault(obstacle_of(node, status));
  }
  if (!has_device) return fault({"The daemon has no device to show.", "run `uroce device add`."});
  return ok("A program under `uroce run` opens the device and rdma_cm.");
}

int open_node(const std::string& path) {
  const Fd node(open(path.c_str(), O_RDWR | O_CLOEXEC));
  return node ? 0 : errno;
}

}  // namespace uroce::cli::doctor
