#include "emulator/net/port_checks.hpp"

#include "dpdk/devargs.hpp"

namespace uroce::emulator {

using dpdk::PortKind;

std::string kernel_name_of(const dpdk::PortOptions& options) {
  if (options.kind == PortKind::iface || options.kind == PortKind::udp) return options.name;
  if (options.kind != PortKind::vdev) return "";
  const std::string driver = dpdk::vdev_driver(options.name);
  if (driver != "af_xdp" && driver != "af_packet") return "";
  return dpdk::vdev_argument(options.name, "iface").value_or("");
}

std::optional<Cidr> address_unknown_to(Netlink& netlink, const KernelLink& link,
                                       const PortConfig& config) {
  const std::vector<KernelAddress> known = netlink.addresses();
  const auto stray = std::ranges::find_if(config.addresses, [&](const Cidr& address) {
    return std::ranges::none_of(known, [&](const KernelAddress& other) {
      return other.link == link.index && other.cidr.ip == address.ip;
    });
  });
  return stray != config.addresses.end() ? std::optional(*stray) : std::nullopt;
}

void check_port(PortConfig& config) {
  dpdk::PortOptions& options = config.options;
  const std::string name = kernel_name_of(options);
  if (name.empty()) return;
  if (options.kind == PortKind::vdev && dpdk::vdev_driver(options.name) == "af_packet") {
    options.kind = PortKind::iface;
    options.name = name;
  }
  Netlink netlink;
  const auto link = netlink.link(name);
  if (!link) {
    std::string existing;
    for (const KernelLink& other : netlink.links()) existing += " " + other.name;
    throw UsageError(config.origin, "there is no interface \"" + name +
                                        "\" in this network namespace, which has:" + existing);
  }
  if (!link->is_ethernet && !config.is_udp())
    throw UsageError(config.origin, name + " is not an Ethernet interface. --udp takes any kind");
  if (const auto stray =
          config.is_udp() ? address_unknown_to(netlink, *link, config) : std::nullopt) {
    throw UsageError(config.origin, "a udp port can have only its interface's addresses, and " +
                                        name + " does not have " + stray->ip.text());
  }
}

}  // namespace uroce::emulator
