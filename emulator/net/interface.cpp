#include "emulator/net/interface.hpp"

#include "dpdk/devargs.hpp"

namespace uroce::emulator {
namespace {

using dpdk::PortKind;

constexpr Mac loopback_mac{{2, 0, 0, 0, 0, 1}};

// As on rxe, GID 0 is the link-local address and GID 1 the first IPv4 address.
std::vector<PortAddress> assign_gids(std::vector<PortAddress> table,
                                     std::vector<PortAddress> wanted) {
  const bool first_time = table.empty();
  table.resize(std::max<size_t>(table.size(), 2));
  const auto position = [](auto& addresses, const Ip& ip) {
    return std::ranges::find(addresses, ip,
                             [](const PortAddress& address) { return address.cidr.ip; });
  };
  for (PortAddress& entry : table) {
    if (position(wanted, entry.cidr.ip) == wanted.end()) entry = {};
  }
  table[0] = wanted[0];
  if (first_time) {
    std::stable_partition(wanted.begin(), wanted.end(),
                          [](auto& address) { return address.cidr.ip.is_v4(); });
  }
  for (const PortAddress& address : wanted) {
    auto slot = position(table, address.cidr.ip);
    if (slot == table.end()) slot = std::ranges::find_if(table, &PortAddress::is_free);
    if (slot != table.end()) {
      *slot = address;
    } else if (table.size() + 1 < limits::gids) {  // rdma-core's tests need one free entry.
      table.push_back(address);
    }
  }
  return table;
}

}  // namespace

std::string kernel_name_of(const dpdk::PortOptions& options) {
  if (options.kind == PortKind::iface) return options.name;
  if (options.kind != PortKind::vdev) return "";
  const std::string driver = dpdk::vdev_driver(options.name);
  if (driver != "af_xdp" && driver != "af_packet") return "";
  return dpdk::vdev_argument(options.name, "iface").value_or("");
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
  if (!link->is_ethernet) throw UsageError(config.origin, name + " is not an Ethernet interface");
}

Interface::Interface(EventLoop& loop, const PortConfig& config, dpdk::Port* port, Handlers handlers)
    : config_(config),
      port_(port),
      handlers_(std::move(handlers)),
      kernel_name_(kernel_name_of(config.options)),
      groups_(loop, state_, handlers_.send),
      changes_(loop, netlink_.changes_fd()),
      poll_(loop) {
  state_ = read_state();
  kernel_drops_ = link_.rx_dropped;
  if (!kernel_name().empty()) watch_kernel();
  if (port_ != nullptr) poll();
}

std::string Interface::name() const {
  const std::string& name = config_.options.name;
  return kernel_name().empty() ? name.substr(0, name.find(',')) : kernel_name();
}

void Interface::watch_kernel() {
  changes_.when_readable([this] {
    netlink_.clear_changes();
    watch_kernel();
    refresh();
  });
}

// Most drivers announce neither a change of link nor a lost frame.
void Interface::poll() {
  poll_.after(std::chrono::milliseconds(200), [this] {
    poll();
    refresh();
  });
}

void Interface::refresh() {
  const PortState before = std::exchange(state_, read_state());
  if (before != state_) handlers_.changed(before);
  if (!before.up && state_.up) groups_.on_link_up();
  // What a link drops while it is down has nothing to do with its MTU.
  if (!before.up || !state_.up) kernel_drops_ = link_.rx_dropped;
  if (port_ != nullptr) count_losses();
}

void Interface::count_losses() {
  if (const uint64_t missed = port_->take_missed())
    handlers_.lost({Reason::rx_overflow, 0, missed});
  if (link_.rx_dropped > kernel_drops_) {
    handlers_.lost({Reason::link_dropped, state_.link_mtu, link_.rx_dropped - kernel_drops_,
                    state_.rdma_mtu()});
  }
  kernel_drops_ = link_.rx_dropped;
}

PortState Interface::read_state() {
  const dpdk::PortOptions& options = config_.options;
  PortState state{.loopback = port_ == nullptr, .vlan = config_.vlan, .icrc = config_.icrc};
  if (port_ == nullptr) {
    state.link_mtu = options.mtu.value_or(limits::link_mtu);
    state.kernel_mac = options.mac.value_or(loopback_mac);
  } else {
    const dpdk::LinkStatus link = port_->link();
    state.up = link.up;
    state.speed_mbps = link.speed_mbps;
    state.link_mtu = port_->mtu();
    state.kernel_mac = port_->mac();
  }
  if (!kernel_name_.empty()) {
    link_.up = false;  // If it is gone, it stays as it last was, but down.
    link_ = netlink_.link(kernel_name_).value_or(link_);
    state.up = link_.up;
    const bool shared = options.kind == PortKind::iface;
    state.link_mtu = std::min(link_.mtu, shared ? options.mtu.value_or(link_.mtu) : state.link_mtu);
    state.kernel_mac = link_.mac;
  }
  state.up = state.up && !held_down_;
  state.mac = options.mac.value_or(state.kernel_mac);
  state.gids = assign_gids(state_.gids, read_addresses(state.mac));
  return state;
}

// The link-local address comes first. A loopback device has all the namespace's addresses, since
// some middleware never uses `lo`; it sends nothing on their interfaces.
std::vector<PortAddress> Interface::read_addresses(const Mac& mac) {
  const bool loopback = port_ == nullptr;
  const std::string own_name = loopback ? "lo" : kernel_name_;
  std::vector<KernelAddress>& kernel = kernel_addresses_;
  if (!own_name.empty()) kernel = netlink_.addresses();
  if (!loopback)
    std::erase_if(kernel, [&](const KernelAddress& other) { return other.link != link_.index; });

  std::vector<PortAddress> addresses;
  const auto add = [&](const Cidr& cidr, const std::string& interface) {
    // af_xdp takes every frame, so the kernel answers nothing.
    const bool in_kernel = config_.options.kind == PortKind::iface &&
                           std::ranges::any_of(kernel, [&](const KernelAddress& other) {
                             return other.usable && other.cidr.ip == cidr.ip;
                           });
    const auto same = [&](const PortAddress& other) { return other.cidr.ip == cidr.ip; };
    if (std::ranges::none_of(addresses, same)) addresses.push_back({cidr, interface, in_kernel});
  };
  add({Ip::link_local(mac), 64}, own_name);
  for (const Cidr& cidr : config_.addresses) add(cidr, own_name);
  if (loopback) {
    add(*Cidr::parse("127.0.0.1/8"), own_name);
    add(*Cidr::parse("::1/128"), own_name);
    const std::vector<KernelLink> links = netlink_.links();
    for (const KernelAddress& address : kernel) {
      const auto link = std::ranges::find(links, address.link, &KernelLink::index);
      if (link != links.end()) add(address.cidr, link->name);
    }
  } else if (config_.addresses.empty()) {
    if (const dpdk::Link* end = port_->link_end()) add(end->default_address(), own_name);
    for (const KernelAddress& address : kernel) add(address.cidr, own_name);
  }
  return addresses;
}

// What the config says comes first: the subnets that only it gives, and then its gateways.
std::optional<Interface::Hop> Interface::next_hop(const Ip& source, const Ip& destination) {
  if (state_.loopback || destination.is_loopback()) return std::nullopt;
  bool on_link = false;
  for (const PortAddress& address : state_.gids) {
    if (address.is_free() || !address.cidr.contains(destination)) continue;
    on_link = true;
    if (destination.is_link_local() ||
        std::ranges::count(kernel_addresses_, address.cidr, &KernelAddress::cidr) == 0)
      return Hop{destination};
  }
  for (const Ip& gateway : config_.gateways) {
    if (!on_link && gateway.is_v4() == destination.is_v4()) return Hop{gateway};
  }
  if (kernel_name_.empty()) return std::nullopt;

  // The kernel routes nothing from an address that it does not have.
  const bool has_source = source.is_v4() == destination.is_v4() &&
                          std::ranges::any_of(kernel_addresses_, [&](const KernelAddress& address) {
                            return address.cidr.ip == source;
                          });
  const KernelRoute route = netlink_.route(has_source ? source : Ip{}, destination, link_.index);
  if (route.kind == KernelRoute::Kind::usable)
    return Hop{route.hop, state_.find(route.source) != nullptr ? route.source : Ip{}};
  if (on_link && route.kind == KernelRoute::Kind::none) return Hop{destination};
  return std::nullopt;
}

std::optional<Mac> Interface::permanent_neighbour(const Ip& ip) {
  return kernel_name_.empty() ? std::nullopt : netlink_.permanent_neighbour(ip, link_.index);
}

// The kernel hears no queries behind af_xdp, and would not tag its reports.
std::shared_ptr<void> Interface::join(const Ip& group) {
  if (state_.loopback) return nullptr;
  const bool shared = config_.options.kind == PortKind::iface && state_.vlan == wire::untagged;
  return groups_.join(group, shared ? link_.index : 0);
}

}  // namespace uroce::emulator
