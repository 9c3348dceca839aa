// The checks of `uroce doctor`. Each looks at one thing that uroce needs, and changes nothing.
#pragma once

#include "cli/daemon_names.hpp"
#include "dpdk/pci.hpp"
#include "emulator/config/config.hpp"

namespace uroce::cli::doctor {

// With a warning uroce works, but less well than it could.
enum class Status { ok, warning, fault };

struct Finding {
  Status status;
  dpdk::Obstacle what;  // When all is well its cause says what was found, and it has no fix.
};

inline Finding ok(std::string found) { return {Status::ok, {std::move(found), ""}}; }
inline Finding warning(dpdk::Obstacle what) { return {Status::warning, std::move(what)}; }
inline Finding fault(dpdk::Obstacle what) { return {Status::fault, std::move(what)}; }

struct Check {
  const char* name;
  Finding finding;
};

struct RunningDaemon {
  struct Port {
    std::string name;  // As `status` names these two.
    std::string driver;
    std::vector<Cidr> addresses{};  // Without the link-local one.
  };

  std::string shim;
  std::string sysfs;
  std::string socket;
  std::vector<Port> ports{};
};

// socket.cpp. Sets `daemon` if one answers.
Finding check_socket(const std::string& socket_flag, std::optional<RunningDaemon>& daemon);

// programs.cpp: what verbs programs need.
Finding check_provider();
Finding check_shim(const std::optional<RunningDaemon>& daemon);
Finding check_ptrace();

// old_libc.cpp. `report` is what a loader has said on loading the shim.
std::optional<dpdk::Obstacle> libc_too_old(const std::string& report, const std::string& shim);
// Asks the program's own loader, which must be glibc's.
std::optional<dpdk::Obstacle> libc_too_old(const std::string& loader, const std::string& program,
                                           const std::string& shim);

// confinement.cpp
Finding check_seccomp();
Finding check_namespaces();
bool has_capability(unsigned capability);
// Whether process_vm_readv and process_vm_writev are there to be called.
bool can_copy_by_system_call();

// connectx.cpp. Whether the card behind that kernel interface keeps RoCE frames from it.
std::optional<dpdk::Obstacle> check_connectx(const std::string& interface);

// reach.cpp: whether a program gets to the device.
// Those of `uroce run` in this environment. `socket_flag` may name another daemon than they do.
Finding check_variables(const std::string& socket_flag, const std::optional<RunningDaemon>& daemon);
// Opens the device's nodes through the daemon's shim, in a child.
Finding check_device(const RunningDaemon& daemon);
// That child's work. Returns an errno.
int open_node(const std::string& path);

// udp.cpp. `served` says that the running daemon has the port.
std::vector<Check> check_udp_socket(const PortConfig& port, uint32_t link_mtu, bool served);

// port.cpp. The daemon's interfaces are checked if the config names no port.
std::vector<Check> check_port_needs(const Config& config,
                                    const std::optional<RunningDaemon>& daemon);

}  // namespace uroce::cli::doctor
