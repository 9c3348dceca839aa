// What the port needs: a kernel interface or a PCI NIC, and memory for its rings.
#include <fmt/format.h>

#include "cli/doctor/checks.hpp"
#include "cli/doctor/kernel_devices.hpp"
#include "dpdk/af_packet.hpp"
#include "dpdk/devargs.hpp"
#include "dpdk/memlock.hpp"
#include "emulator/daemon/daemon.hpp"
#include "emulator/net/interface.hpp"
#include "emulator/net/port_checks.hpp"

namespace uroce::cli::doctor {
namespace {

using dpdk::PortKind;

Finding locks_nothing() { return ok("Nothing is locked: registered memory is not pinned."); }
Finding held_by_daemon() { return ok("The running daemon has what it needs."); }

Finding fault_or(const std::optional<dpdk::Obstacle>& obstacle, const std::string& found) {
  return obstacle ? fault(*obstacle) : ok(found);
}

// A kernel interface, and what is wanted of it.
class InterfaceChecks {
 public:
  // `served` says that the running daemon has it, with privileges that need not be ours.
  InterfaceChecks(const DeviceConfig& config, std::string name, bool served)
      : config_(config), name_(std::move(name)), served_(served) {}

  std::vector<Check> run() {
    const auto link = netlink_.link(name_);
    if (!link || !fits(*link)) return {{"interface", no_such_interface()}};
    link_ = *link;
    for (const KernelAddress& address : netlink_.addresses()) {
      if (address.link == link_.index) kernel_addresses_.push_back(address.cidr.ip);
    }
    std::vector<Check> checks{{"interface", interface()}, {"mtu", mtu()}};
    if (config_.port.is_udp()) {
      std::ranges::copy(check_udp_socket(config_.port, link_.mtu, served_),
                        std::back_inserter(checks));
    } else {
      checks.push_back({"kernel_rxe", kernel_rxe()});
    }
    checks.push_back({"memlock", memlock()});
    if (const auto obstacle = check_connectx(name_))
      checks.push_back({"connectx", fault(*obstacle)});
    return checks;
  }

 private:
  bool is_shared() const { return config_.port.shares_interface(); }
  bool fits(const KernelLink& link) const { return link.is_ethernet || config_.port.is_udp(); }

  Finding no_such_interface() {
    std::string others;
    for (const KernelLink& other : netlink_.links()) {
      if (fits(other)) others += " " + other.name;
    }
    return fault({fmt::format("There is no {}interface \"{}\" in this network namespace.",
                              config_.port.is_udp() ? "" : "Ethernet ", name_),
                  "name one of these:" + others + "."});
  }

  Finding interface() {
    try {
      if (!served_ && !config_.port.is_udp()) dpdk::require_packet_socket(name_);
    } catch (const std::runtime_error&) {
      return fault({"This user may not open a packet socket on " + name_ + ".",
                    check_namespaces().status == Status::ok
                        ? "run as root or with CAP_NET_RAW, or inside `unshare -Urn` with a veth "
                          "pair of your own. --udp needs no privilege."
                        : "run as root or with CAP_NET_RAW. --udp needs no privilege."});
    }
    if (!link_.up) {
      return fault({name_ + " is down, or has no carrier.",
                    "bring it up, and see to its cable or to the other end of its veth pair.",
                    {"ip link set " + name_ + " up"}});
    }
    if (const auto stray = config_.port.is_udp() && !served_
                               ? address_unknown_to(netlink_, link_, config_.port)
                               : std::nullopt) {
      return fault({"A udp port can have only its interface's addresses, and " + name_ +
                        " does not have " + stray->ip.text() + ".",
                    "leave the address out, or give it to the interface.",
                    {"ip address add " + stray->text() + " dev " + name_}});
    }
    if (!served_ && config_.port.addresses.empty() &&
        std::ranges::all_of(kernel_addresses_, &Ip::is_link_local)) {
      return warning(
          {name_ + " has no address beyond its link-local one, so there is no GID 1.",
           config_.port.is_udp()
               ? "give it one with `ip address add`."
               : "give it one with `ip address add`, or give the device its own with --ip."});
    }
    return ok(name_ + " is up.");
  }

  Finding mtu() const {
    const uint32_t asked = std::min(config_.port.options.mtu.value_or(link_.mtu),
                                    is_shared() ? UINT32_MAX : dpdk::Port::xdp_mtu);
    const uint32_t rdma_mtu = nic::PortState{.link_mtu = std::min(link_.mtu, asked)}.rdma_mtu();
    const auto largest = std::ranges::max_element(
        config_.qps, {}, [](const QpConfig& qp) { return qp.attributes.mtu; });
    const bool has_qp = largest != config_.qps.end();
    const uint32_t payload = has_qp ? largest->attributes.mtu : 256;
    const uint32_t needed = payload + limits::header_bytes;
    const auto raising = [&](const std::string& cause, uint32_t to) {
      return dpdk::Obstacle{fmt::format("{} has an MTU of {}, {}.", name_, link_.mtu, cause),
                            "raise it, on both ends of the link.",
                            {fmt::format("ip link set {} mtu {}", name_, to)}};
    };
    const std::string who = has_qp ? "QP \"" + largest->name + "\"" : "RoCE";
    const std::string shortage =
        fmt::format("and {} needs {} for its packets of {} bytes", who, needed, payload);
    if (link_.mtu < needed) return fault(raising(shortage, std::max(needed, asked)));
    if (asked < needed) {
      return fault({fmt::format("The port's MTU is {}, {}.", asked, shortage),
                    "raise [port] mtu, or lower the QP's."});
    }
    if (link_.mtu < asked)
      return warning(raising(fmt::format("less than [port] mtu, {}", asked), asked));
    return ok(fmt::format("A link MTU of {} gives an RDMA MTU of {}.", asked, rdma_mtu));
  }

  Finding kernel_rxe() const {
    const auto device = kernel_roce_device_on(link_.index);
    if (!device) return ok("The kernel has no RoCE device on " + name_ + ".");
    const std::string found = "The kernel's RoCE device " + *device + " is on " + name_;
    const std::vector<Cidr>& own = config_.port.addresses;
    const bool apart = !own.empty() && std::ranges::none_of(own, [&](const Cidr& address) {
      return std::ranges::count(kernel_addresses_, address.ip) != 0;
    });
    if (apart) return ok(found + ", but has other addresses.");
    return fault(
        {found + " with the same addresses, so both would answer.",
         "give uroce an address of its own with --ip, or if that device is rxe, remove it.",
         {"rdma link delete " + *device}});
  }

  Finding memlock() const {
    constexpr size_t for_full_rings = 8 << 20;
    if (config_.port.is_udp()) return locks_nothing();
    if (served_) return held_by_daemon();
    if (!is_shared()) return ok("af_xdp runs as root, which the limit does not bind.");
    if (dpdk::can_lock(for_full_rings)) return ok("There is room for the port's rings.");
    const std::string limit =
        fmt::format("The limit on locked memory is {} KiB, ", dpdk::raise_memlock_limit() >> 10);
    const std::string fix = fmt::format("raise `ulimit -Hl` to {}, {}", for_full_rings >> 10,
                                        dpdk::where_memlock_is_set);
    try {
      dpdk::packet_ring_frames();
    } catch (const std::runtime_error&) {
      return fault({limit + "too little for the port's rings.", fix});
    }
    return warning({limit + "so the port's rings may shrink, and lose frames in a burst.", fix});
  }

  const DeviceConfig& config_;
  const std::string name_;
  const bool served_;
  Netlink netlink_;
  KernelLink link_;
  std::vector<Ip> kernel_addresses_;
};

using DaemonPorts = std::vector<RunningDaemon::Port>;

std::vector<Check> check_pci(const std::string& devargs, size_t megabytes,
                             const DaemonPorts& served) {
  const dpdk::PciDevice nic(devargs);
  if (const auto port = std::ranges::find(served, nic.address(), &RunningDaemon::Port::name);
      port != served.end())
    return {{"pci", ok("The running daemon drives it with " + port->driver + ".")}};
  const auto unbound = nic.check_binding();
  std::vector<Check> checks{
      {"pci", fault_or(unbound, nic.address() + " is bound to " + nic.driver() + ".")},
      {"hugepages", fault_or(dpdk::check_hugepages(megabytes),
                             fmt::format("The {} MiB that it needs are free.", megabytes))}};
  if (unbound) return checks;
  checks.push_back({"iova", fault_or(nic.check_access(),
                                     nic.uses_iommu() ? "The NIC is behind an IOMMU: IOVA as VA."
                                                      : "VFIO sets up no IOMMU for the NIC.")});
  checks.push_back({"memlock", nic.uses_iommu() ? fault_or(dpdk::check_memlock(megabytes),
                                                           "There is room for the NIC's buffers.")
                                                : locks_nothing()});
  return checks;
}

// None if the port is neither a PCI NIC nor on a kernel interface.
std::vector<Check> check_one(DeviceConfig device, size_t megabytes, const DaemonPorts& served) {
  dpdk::PortOptions& port = device.port.options;
  if (port.kind == PortKind::pci) return check_pci(port.name, megabytes, served);
  const std::string interface = kernel_name_of(port);
  if (interface.empty()) return {};
  if (port.kind == PortKind::vdev && dpdk::vdev_driver(port.name) == "af_packet")
    port.kind = PortKind::iface;
  return InterfaceChecks(device, interface,
                         std::ranges::count(served, interface, &RunningDaemon::Port::name) != 0)
      .run();
}

}  // namespace

std::vector<Check> check_port_needs(const Config& config,
                                    const std::optional<RunningDaemon>& daemon) {
  const DaemonPorts served = daemon ? daemon->ports : DaemonPorts{};
  std::vector<DeviceConfig> devices = config.devices;
  if (std::ranges::all_of(devices, &PortConfig::is_on_switch, &DeviceConfig::port)) {
    devices.resize(std::max(devices.size(), served.size()));
    for (size_t i = 0; i < served.size(); ++i) {
      if (served[i].driver != "net_af_packet" && served[i].driver != "udp") continue;
      PortConfig& port = devices[i].port;
      port.options.kind = served[i].driver == "udp" ? PortKind::udp : PortKind::iface;
      port.options.name = served[i].name;
      if (port.addresses.empty()) port.addresses = served[i].addresses;
    }
  }
  const size_t megabytes = eal_options_for(config).megabytes;
  std::vector<Check> checks;
  for (const DeviceConfig& device : devices)
    std::ranges::copy(check_one(device, megabytes, served), std::back_inserter(checks));
  if (!checks.empty()) return checks;
  return {{"interface", ok("The port has no kernel interface; --udp or --iface checks one.")},
          {"memlock", locks_nothing()}};
}

}  // namespace uroce::cli::doctor
