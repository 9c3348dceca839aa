#include "cli/settings.hpp"

#include "dpdk/pci.hpp"

namespace uroce::cli {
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

void spell_out_pci_address(PortConfig& port) {
  std::string& devargs = port.options.name;
  try {
    devargs.replace(0, devargs.find(','), dpdk::PciDevice(devargs).address());
  } catch (const std::invalid_argument& error) {
    throw UsageError(port.origin, error.what());
  }
}

}  // namespace

Config config_for(const ServeFlags& flags) {
  Config config = flags.config.empty() ? Config{} : read_config(flags.config);
  apply_flags(flags, config);
  if (config.port.options.kind == dpdk::PortKind::pci) spell_out_pci_address(config.port);
  return config;
}

}  // namespace uroce::cli
