// What a verbs program needs: rdma-core, the shim, and a way for the daemon to reach its memory.
#include <dlfcn.h>
#include <fmt/format.h>
#include <link.h>
#include <linux/capability.h>
#include <sys/wait.h>

#include <fstream>

#include "cli/doctor/checks.hpp"
#include "common/fd.hpp"
#include "emulator/daemon/shim_path.hpp"

namespace uroce::cli::doctor {
namespace {

namespace fs = std::filesystem;

// Empty if the library loads. A child tries first, since a file that is cut short kills its loader.
std::string load_error(const std::string& library) {
  const auto load = [&] { return dlopen(library.c_str(), RTLD_NOW | RTLD_LOCAL); };
  const pid_t child = fork();
  if (child == 0) _exit(load() != nullptr ? 0 : 1);
  int status = 0;
  if (child > 0 && waitpid(child, &status, 0) == child && WIFSIGNALED(status))
    return library + " is damaged";
  return load() != nullptr ? "" : dlerror();
}

// For a library that is loaded.
fs::path folder_of(const char* library) {
  link_map* map = nullptr;
  dlinfo(dlopen(library, RTLD_NOW | RTLD_NOLOAD), RTLD_DI_LINKMAP, &map);
  return fs::path(map->l_name).parent_path();
}

template <class Test>
std::optional<fs::path> find_file(std::initializer_list<fs::path> folders, Test test) {
  for (const fs::path& folder : folders) {
    std::error_code absent;
    for (const fs::path& file : fs::directory_iterator(folder, absent)) {
      if (test(file)) return file;
    }
  }
  return std::nullopt;
}

// libibverbs loads only the providers that its config folder or these variables name.
bool is_rxe_enabled(const fs::path& library_folder) {
  for (const char* variable : {"RDMAV_DRIVERS", "IBV_DRIVERS"}) {
    const char* names = std::getenv(variable);
    if (names != nullptr && std::strstr(names, "rxe") != nullptr) return true;
  }
  const auto names_rxe = [](const fs::path& path) {
    std::ifstream file(path);
    for (std::string line; std::getline(file, line);) {
      if (line.starts_with("driver") && line.find("rxe") != std::string::npos) return true;
    }
    return false;
  };
  return find_file({"/etc/libibverbs.d", library_folder / "../etc/libibverbs.d"}, names_rxe)
      .has_value();
}

// The link that shim_path() may make is of no use once the file is known.
fs::path own_shim() {
  std::string spare = "/tmp/uroce-doctor-XXXXXX";
  if (mkdtemp(spare.data()) == nullptr) return shim_path(spare);
  const fs::path path = shim_path(spare);
  fs::path shim = path.parent_path() == spare ? fs::read_symlink(path) : path;
  fs::remove_all(spare);
  return shim;
}

bool can_copy_through_file() {
  char byte = 0;
  const Fd memory(open("/proc/self/mem", O_RDWR | O_CLOEXEC));
  return pread(memory.get(), &byte, 1, reinterpret_cast<off_t>(&byte)) == 1;
}

}  // namespace

Finding check_provider() {
  constexpr const char* verbs = "libibverbs.so.1";
  const auto reinstall = [](const std::string& cause, const std::string& packages) {
    return dpdk::Obstacle{cause + ".",
                          "install it, as root. On Debian and Ubuntu:",
                          {"apt-get install --reinstall " + packages}};
  };
  if (const std::string error = load_error(verbs); !error.empty())
    return fault(reinstall("libibverbs does not load: " + error, "libibverbs1 ibverbs-providers"));
  const fs::path folder = folder_of(verbs);
  const auto provider = find_file({folder / "libibverbs", folder}, [](const fs::path& file) {
    return file.filename().string().starts_with("librxe-rdmav") && file.extension() == ".so";
  });
  const std::string error = provider ? load_error(*provider) : "it is not in " + folder.string();
  if (!error.empty())
    return fault(reinstall("The rxe provider does not load: " + error, "ibverbs-providers"));
  if (!is_rxe_enabled(folder)) {
    return fault(
        {"No file in /etc/libibverbs.d names rxe, so programs will find no device.",
         "set RDMAV_DRIVERS=rxe, or add the file, as root.",
         {"mkdir -p /etc/libibverbs.d", "echo 'driver rxe' > /etc/libibverbs.d/rxe.driver"}});
  }
  if (const std::string cm = load_error("librdmacm.so.1"); !cm.empty())
    return warning(
        reinstall("librdmacm, which many programs use, does not load: " + cm, "librdmacm1"));
  return ok("libibverbs has " + provider->string() + ".");
}

// `uroce run` preloads the running daemon's shim rather than its own.
Finding check_shim(const std::optional<RunningDaemon>& daemon) {
  if (daemon && !fs::exists(daemon->sysfs)) {
    return fault({"The daemon's folder " + daemon->sysfs + " is not visible here.",
                  "share it with this container."});
  }
  const std::string shim = daemon ? daemon->shim : own_shim().string();
  const std::string error = load_error(shim);
  if (error.empty()) return ok(shim + " loads.");
  if (const auto obstacle = libc_too_old(error, shim)) return fault(*obstacle);
  return fault({"The shim does not load: " + error + ".",
                std::string("build or install uroce again, where this user may read and run it") +
                    (daemon ? ", and restart the daemon." : ".")});
}

// Under Yama's scope 1 the shim names the daemon as its tracer. Past that, the daemon copies
// through the program's own /proc/self/mem, with a system call for each range.
Finding check_ptrace() {
  int scope = 0;
  const bool has_yama =
      static_cast<bool>(std::ifstream("/proc/sys/kernel/yama/ptrace_scope") >> scope);
  const std::string setting = fmt::format("kernel.yama.ptrace_scope is {}", scope);
  dpdk::Obstacle obstacle;
  if (!can_copy_by_system_call()) {
    obstacle = {"process_vm_readv or process_vm_writev is forbidden here",
                "allow both; in Docker, with --cap-add SYS_PTRACE."};
  } else if (scope >= 3) {
    obstacle = {setting, "set it to 1 in /etc/sysctl.d, and reboot: 3 cannot be lowered."};
  } else if (scope == 2 && !has_capability(CAP_SYS_PTRACE)) {
    obstacle = {setting, "lower it, as root.", {"sysctl kernel.yama.ptrace_scope=1"}};
  } else {
    return ok("The daemon can reach a program's memory: " +
              (has_yama ? setting : "the kernel has no Yama") + ".");
  }
  const bool has_fallback = can_copy_through_file();
  obstacle.cause += has_fallback
                        ? ", so a program's memory is reached by a slower way."
                        : ", and /proc/self/mem is closed, so a program's memory is out of reach.";
  return has_fallback ? warning(obstacle) : fault(obstacle);
}

}  // namespace uroce::cli::doctor
