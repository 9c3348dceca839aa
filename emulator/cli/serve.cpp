#include <sys/resource.h>

#include <csignal>
#include <cstdio>
#include <thread>

#include "emulator/cli/actions.hpp"
#include "emulator/cli/client.hpp"
#include "emulator/control/json.hpp"
#include "emulator/device.hpp"

namespace uroce::emulator {
namespace {

// A flag wins over the config.
void apply_flags(const ServeFlags& flags, Config& config) {
  const auto name_port = [&](const char* flag, dpdk::PortKind kind,
                             const std::optional<std::string>& name) {
    if (!name) return;
    if (name->empty()) throw UsageError(flag, "the name is empty");
    config.port.origin = flag;
    config.port.options.kind = kind;
    config.port.options.name = *name;
  };
  name_port("--iface", dpdk::PortKind::iface, flags.iface);
  name_port("--vdev", dpdk::PortKind::vdev, flags.vdev);
  name_port("--pci", dpdk::PortKind::pci, flags.pci);
  name_port("--link", dpdk::PortKind::link, flags.link);
  if (!flags.addresses.empty()) config.port.addresses = parse_addresses(flags.addresses, "--ip");
  config.daemon.lcores = flags.lcores.value_or(config.daemon.lcores);
  if (!flags.poll.empty()) config.daemon.busy_poll = flags.poll == "busy";
  if (!flags.metrics) return;
  config.daemon.metrics = MetricsAddress::parse(*flags.metrics);
  if (!config.daemon.metrics)
    throw UsageError("--metrics", "\"" + *flags.metrics + "\" is not " + MetricsAddress::form);
}

// Each verbs context and event channel costs a few descriptors.
void allow_many_files() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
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

}  // namespace

void serve(const CommonFlags& common, const ServeFlags& flags) {
  ServeOptions options{flags.config.empty() ? Config{} : read_config(flags.config),
                       chosen_socket_name(common.socket), flags.eal_arguments, flags.on_demand};
  apply_flags(flags, options.config);
  std::signal(SIGPIPE, SIG_IGN);
  allow_many_files();
  if (!flags.on_demand) displace_idle_daemon(options.socket);
  Device device(std::move(options));
  device.run([] {
    std::puts("uroce: ready");
    std::fflush(stdout);
  });
}

}  // namespace uroce::emulator
