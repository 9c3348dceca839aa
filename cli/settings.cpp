#include "cli/settings.hpp"

#include "dpdk/pci.hpp"
#include "emulator/config/links.hpp"

namespace uroce::cli {
namespace {

void spell_out_pci_address(PortConfig& port) {
  std::string& devargs = port.options.name;
  try {
    devargs.replace(0, devargs.find(','), dpdk::PciDevice(devargs).address());
  } catch (const std::invalid_argument& error) {
    throw UsageError(port.origin, error.what());
  }
}

// The flags' first port wins over the config's first, and so on.
void apply_port_flags(const ServeFlags& flags, std::vector<PortConfig>& ports) {
  ports.resize(std::max(ports.size(), flags.ports.size()), {.origin = "--ip"});
  for (size_t i = 0; i < flags.ports.size(); ++i) {
    const PortFlags& given = flags.ports[i];
    if (!given.addresses.empty()) ports[i].addresses = parse_addresses(given.addresses, "--ip");
    if (given.flag.empty()) continue;
    if (given.name.empty()) throw UsageError(given.flag, "the name is empty");
    if (i == limits::devices)
      throw UsageError(given.flag,
                       "too many devices: the limit is " + std::to_string(limits::devices));
    ports[i].origin = given.flag;
    ports[i].options.kind = given.kind;
    ports[i].options.name = given.name;
  }
  if (flags.devices && *flags.devices < ports.size()) {
    throw UsageError("--devices", "it counts all devices, and " + std::to_string(ports.size()) +
                                      " have a port or a [[port]] already");
  }
  if (flags.devices) ports.resize(*flags.devices, {.origin = "--devices"});
  for (PortConfig& port : ports) {
    if (port.options.kind == dpdk::PortKind::pci) spell_out_pci_address(port);
  }
}

void apply_daemon_flags(const ServeFlags& flags, Config& config) {
  config.daemon.lcores = flags.lcores.value_or(config.daemon.lcores);
  config.daemon.time_scale = flags.time_scale.value_or(config.daemon.time_scale);
  if (!flags.poll.empty()) config.daemon.busy_poll = flags.poll == "busy";
  if (!flags.metrics) return;
  config.daemon.metrics = MetricsAddress::parse(*flags.metrics);
  if (!config.daemon.metrics)
    throw UsageError("--metrics", "\"" + *flags.metrics + "\" is not " + MetricsAddress::form);
}

void apply_link_flags(const LinkFlags& flags, Config& config) {
  config.fabric.link = with_link_flags(config.fabric.link, flags.rate, flags.delay);
  if (!flags.any() || config.devices_on_switch() >= 2) return;
  throw UsageError(
      flags.rate ? "--rate" : "--delay",
      config.devices.front().port.is_on_switch() && config.devices.size() == 1
          ? "it shapes the links between devices, and a lone device's frames loop back inside "
            "it. Add --devices 2"
          : "it shapes the links to the switch, which needs two devices with no port: --devices "
            "adds them. For a device with a port, set rate under [port], or add a delay fault");
}

}  // namespace

Config config_for(const ServeFlags& flags) {
  Config config = read_config(flags.config, [&](auto& ports) { apply_port_flags(flags, ports); });
  apply_daemon_flags(flags, config);
  apply_link_flags(flags.link, config);
  return config;
}

}  // namespace uroce::cli
