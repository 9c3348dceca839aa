// Whether a program's glibc is new enough for the shim, which may come from another system's
// daemon.
#include <fmt/format.h>
#include <sys/wait.h>

#include <array>
#include <cstring>

#include "cli/doctor/checks.hpp"
#include "common/fd.hpp"
#include "common/values.hpp"

namespace uroce::cli::doctor {
namespace {

// The loader only lists the libraries. It runs nothing of the program or the shim.
std::string loaders_report(const std::string& loader, const std::string& program,
                           const std::string& shim) {
  int ends[2];
  if (pipe2(ends, O_CLOEXEC) != 0) return "";
  const Fd reader(ends[0]);
  Fd writer(ends[1]);
  const pid_t child = fork();
  if (child == 0) {
    dup2(writer.get(), STDOUT_FILENO);
    dup2(writer.get(), STDERR_FILENO);
    setenv("LD_PRELOAD", shim.c_str(), 1);
    execl(loader.c_str(), loader.c_str(), "--list", program.c_str(), nullptr);
    _exit(1);
  }
  writer = Fd();
  std::string report;
  std::array<char, 4096> block;
  for (ssize_t count = 0; (count = read(reader.get(), block.data(), block.size())) > 0;)
    report.append(block.data(), static_cast<size_t>(count));
  if (child > 0) waitpid(child, nullptr, 0);
  return report;
}

}  // namespace

std::optional<dpdk::Obstacle> libc_too_old(const std::string& report, const std::string& shim) {
  // Each such line is "PROGRAM: LIBC: version `GLIBC_2.34' not found (required by SHIM)".
  const std::string before = ": version `GLIBC_";
  const std::string after = "' not found (required by " + shim + ")";
  std::string libc;
  std::string needed;
  for (size_t end = 0; (end = report.find(after, end + 1)) != std::string::npos;) {
    const size_t start = report.rfind(before, end);
    if (start == std::string::npos) continue;
    const std::string version = report.substr(start + before.size(), end - start - before.size());
    if (strverscmp(version.c_str(), needed.c_str()) > 0) needed = version;
    const size_t path = report.find_last_of(":\n", start - 1) + 1;
    libc = trimmed(report.substr(path, start - path));
  }
  if (needed.empty()) return std::nullopt;
  return dpdk::Obstacle{
      fmt::format("The shim {} needs glibc {}, and {} is older.", shim, needed, libc),
      "serve with the portable archive's uroce, which needs glibc 2.34. Under an older glibc, no "
      "program can have the device."};
}

std::optional<dpdk::Obstacle> libc_too_old(const std::string& loader, const std::string& program,
                                           const std::string& shim) {
  return libc_too_old(loaders_report(loader, program, shim), shim);
}

}  // namespace uroce::cli::doctor
