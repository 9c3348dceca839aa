// `serve`, and `doctor`, which takes its flags.
#include "cli/flags/commands.hpp"
#include "common/limits.hpp"

namespace uroce::cli {
namespace {

using PortOptions = std::vector<std::pair<CLI::Option*, dpdk::PortKind>>;

// Each port's flag makes a device, so the order of the flags matters.
void gather_ports(const CLI::App& command, const PortOptions& kinds,
                  const std::vector<std::string>& addresses, std::vector<PortFlags>& ports) {
  std::map<const CLI::Option*, size_t> seen;
  bool ip_is_first = false;
  for (const CLI::Option* option : command.parse_order()) {
    const auto kind = std::ranges::find(kinds, option, [](auto& entry) { return entry.first; });
    const bool names_port = kind != kinds.end();
    if (!names_port && option->get_name() != "--ip") continue;
    ip_is_first |= ports.empty() && !names_port;
    if (ports.empty() || (names_port && !ports.back().flag.empty())) ports.emplace_back();
    const std::string& value = option->results().at(seen[option]++);
    if (names_port) {
      ports.back() = {option->get_name(), kind->second, value, ports.back().addresses};
    } else {
      ports.back().addresses.push_back(value);
    }
  }
  if (ports.size() > 1 && ip_is_first)
    throw CLI::ValidationError("--ip", "with several ports, put each address after its port");
  // CLI11 reads [a,b] as two values, but counts it once in the order.
  if (ports.size() > 1 && seen[command.get_option("--ip")] != addresses.size())
    throw CLI::ValidationError("--ip", "with several ports, repeat the flag for each address");
  if (ports.size() == 1) ports.front().addresses = addresses;
}

// Those that say what the device needs of the machine.
void add_device_flags(CLI::App& command, ServeFlags& flags) {
  command.add_option("-c,--config", flags.config, "A TOML file with the port, regions and QPs")
      ->type_name("FILE");
  PortOptions kinds;
  const auto add_kind = [&](dpdk::PortKind kind, const char* flag, const char* value,
                            const char* help) {
    CLI::Option* option = command.add_option(flag)->description(help)->take_all()->type_name(value);
    for (const auto& other : kinds) option->excludes(other.first);
    kinds.emplace_back(option, kind);
  };
  add_kind(dpdk::PortKind::udp, "--udp", "NAME",
           "A kernel interface, through a UDP socket; needs no privilege");
  add_kind(dpdk::PortKind::iface, "--iface", "NAME",
           "A kernel interface, shared through af_packet");
  add_kind(dpdk::PortKind::vdev, "--vdev", "DEVARGS",
           "A DPDK virtual device: null, ring, memif, tap, pcap, af_xdp");
  add_kind(dpdk::PortKind::pci, "--pci", "ADDR", "A NIC that is bound to DPDK");
  add_kind(dpdk::PortKind::link, "--link", "NAME",
           "Join the other daemon on this machine that gives this name");
  const auto addresses = std::make_shared<std::vector<std::string>>();
  command
      .add_option("--ip", *addresses,
                  "An address of the port; with several, of the one before it; repeatable [the "
                  "interface's]")
      ->type_name("CIDR");
  command.parse_complete_callback([&command, &flags, kinds, addresses] {
    gather_ports(command, kinds, *addresses, flags.ports);
  });
  command
      .add_option("--devices", flags.devices,
                  "Devices in all; a switch joins those with no port [1]")
      ->check(CLI::Range(1U, limits::devices));
  add_link_flags(command, flags.link);
  command.add_option("--lcores", flags.lcores, "Polling threads [1]")
      ->check(CLI::Range(1U, limits::lcores));
}

}  // namespace

void add_serve_command(Commands& commands) {
  const auto flags = std::make_shared<ServeFlags>();
  CLI::App& command = commands.add(
      commands.app, "serve", "Run devices; with no port named, on loopback",
      [&commands, flags] {
        flags->eal_arguments = commands.rest;
        serve(commands.common, *flags);
      },
      false);
  command.footer(
      "Arguments after -- go to DPDK's EAL. A flag wins over the config.\nEach --udp, --iface, "
      "--vdev, --pci or --link makes a device.");
  add_device_flags(command, *flags);
  command.add_flag("--on-demand", flags->on_demand)->group("");  // As `uroce run` starts it.
  command.add_option("--metrics", flags->metrics, "Serve Prometheus metrics there [off]")
      ->type_name("ADDR:PORT");
  command
      .add_option("--time-scale", flags->time_scale,
                  "Makes every timer of the devices so many times longer, for a slow peer [1]")
      ->check(CLI::Range(1U, limits::time_scale));
  command.add_option("--poll", flags->poll, "auto sleeps when idle; busy never does [auto]")
      ->transform(CLI::IsMember({"auto", "busy"}, CLI::ignore_case));
}

void add_doctor_command(Commands& commands) {
  const auto flags = std::make_shared<ServeFlags>();
  const auto name = std::make_shared<std::string>();
  CLI::App& command =
      commands.add(commands.app, "doctor", "Check this machine's set-up, and give the fixes",
                   [&commands, flags, name] {
                     commands.status = examine_machine(commands.common, *flags, *name);
                   });
  add_device_flags(command, *flags);
  command.add_option("--open", *name)->group("");  // As doctor runs itself, under the shim.
  command.footer(
      "Give it the flags that `serve` will get. With none, it checks the running "
      "daemon's interface.");
}

}  // namespace uroce::cli
