#include <malloc.h>
#include <sys/resource.h>

#include <csignal>
#include <cstdio>
#include <thread>

#include "cli/actions.hpp"
#include "cli/client.hpp"
#include "cli/doctor/checks.hpp"
#include "cli/settings.hpp"
#include "common/json.hpp"
#include "emulator/net/port_checks.hpp"
#include "emulator/runtime/log.hpp"
#include "emulator/server/service_manager.hpp"
#include "emulator/service.hpp"

namespace uroce::cli {
namespace {

// Each verbs context and event channel costs a few descriptors.
void allow_many_files() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

// glibc reserves 64 MiB of address space for each thread that allocates, and lcores hardly do.
void spare_address_space() {
  rlimit limit{};
  getrlimit(RLIMIT_AS, &limit);
  if (limit.rlim_cur != RLIM_INFINITY) mallopt(M_ARENA_MAX, 1);
}

// A daemon that an earlier `uroce run` left lingering makes way. Any other stays, and the new one
// then fails on the socket.
void displace_idle_daemon(const std::string& socket) {
  const std::string name = socket.empty() ? user_socket_name() : socket;
  try {
    if (!connect_to(name) || Client::require(name).call({{"command", "yield"}}) != true) return;
    for (int tries = 0; tries < 400 && connect_to(name); ++tries)
      std::this_thread::sleep_for(std::chrono::milliseconds(5));
  } catch (const std::runtime_error&) {
    // Opening the socket says what is wrong.
  }
}

// Nobody else would answer on a socket that systemd has passed.
std::string socket_to_serve(const std::string& flag) {
  std::string chosen = chosen_socket_name(flag);
  const auto& passed = passed_socket();
  if (!passed || chosen == passed->name) return chosen;
  if (chosen.empty()) return passed->name;
  throw UsageError(flag.empty() ? "UROCE_SOCKET" : "--socket",
                   "it names " + chosen + ", but the socket unit listens on " + passed->name);
}

void warn_of_unshaped(const Config& config, const LinkFlags& flags) {
  if (!config.fabric_origin.empty() && config.devices_on_switch() < 2) {
    log::warning(config.fabric_origin +
                 ": [switch] has no effect until two devices are on the switch. --devices and "
                 "`uroce device add` add them");
  }
  for (const DeviceConfig& device : config.devices) {
    if (flags.any() && !device.port.is_on_switch()) {
      log::warning("--rate and --delay shape the links to the switch, and not the port of " +
                   device.port.device);
    }
  }
}

}  // namespace

void serve(const CommonFlags& common, const ServeFlags& flags) {
  ServeOptions options{config_for(flags), socket_to_serve(common.socket), flags.eal_arguments,
                       flags.on_demand};
  // The call that would raise either then fails, which costs one client and not all.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  spare_address_space();
  allow_many_files();
  // DPDK's own errors would not name the filter.
  if (const doctor::Finding filter = doctor::check_seccomp();
      filter.status == doctor::Status::fault)
    throw std::runtime_error(filter.what.text());
  for (const DeviceConfig& device : options.config.devices) {
    const std::string interface = kernel_name_of(device.port.options);
    if (const auto card = interface.empty() ? std::nullopt : doctor::check_connectx(interface))
      log::warning(card->text());
  }
  warn_of_unshaped(options.config, flags.link);
  if (!flags.on_demand && !passed_socket()) displace_idle_daemon(options.socket);
  run_service(std::move(options), [&flags] {
    // A daemon that `uroce run` started has the variables of that command's service.
    if (!flags.on_demand) tell_manager_ready();
    std::puts("uroce: ready");
    std::fflush(stdout);
  });
}

}  // namespace uroce::cli
