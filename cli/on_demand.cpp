#include "cli/on_demand.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <sys/resource.h>

#include <array>
#include <csignal>
#include <filesystem>

#include "cli/detach.hpp"
#include "common/fd.hpp"

namespace uroce::cli {
namespace {

// The daemon serves later runs too, so it keeps nothing of this one's: no session, descriptor,
// folder, preload, blocked signal, soft limit or choice of CPUs.
[[noreturn]] void become_daemon(const std::string& program, const std::string& socket, int output) {
  setsid();
  const int saved = fcntl(output, F_DUPFD, 3);
  dup2(open("/dev/null", O_RDONLY), STDIN_FILENO);
  dup2(saved, STDOUT_FILENO);
  dup2(saved, STDERR_FILENO);
  closefrom(3);
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);
  cpu_set_t all;
  std::fill_n(reinterpret_cast<uint8_t*>(&all), sizeof all, 0xff);
  sched_setaffinity(0, sizeof all, &all);
  for (const auto resource : {RLIMIT_AS, RLIMIT_CPU, RLIMIT_DATA, RLIMIT_FSIZE, RLIMIT_NPROC}) {
    rlimit limit{};
    getrlimit(resource, &limit);
    limit.rlim_cur = limit.rlim_max;
    setrlimit(resource, &limit);
  }
  unsetenv("LD_PRELOAD");
  if (chdir("/") == 0)
    execl(program.c_str(), "uroce", "serve", "--on-demand", "--socket", socket.c_str(), nullptr);
  _exit(1);
}

}  // namespace

std::string start_daemon_on_demand(const std::string& socket) {
  constexpr int patience_ms = 30'000;
  const std::string program = std::filesystem::read_symlink("/proc/self/exe");
  int ends[2];
  if (pipe2(ends, O_CLOEXEC) != 0) throw_errno("cannot create a pipe");
  const Fd reader(ends[0]);
  Fd writer(ends[1]);
  run_detached("a daemon", [&] { become_daemon(program, socket, writer.get()); });
  writer = Fd();

  std::string said;
  std::array<char, 1024> block;
  for (pollfd output{reader.get(), POLLIN, 0}; poll(&output, 1, patience_ms) != 0;) {
    const ssize_t count = read(reader.get(), block.data(), block.size());
    if (count <= 0) break;
    said.append(block.data(), static_cast<size_t>(count));
    if (said.find("uroce: ready\n") != std::string::npos) return "";
  }
  return said;
}

}  // namespace uroce::cli
