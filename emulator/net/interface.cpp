#include "emulator/net/interface.hpp"

#include "dpdk/devargs.hpp"
#include "dpdk/udp_receiver.hpp"
#include "emulator/net/port_checks.hpp"

namespace uroce::emulator {
namespace {

// In Mb/s, rounded up. For either, 0 is no limit.
uint32_t slower_of(uint32_t speed_mbps, uint64_t rate) {
  const auto rate_mbps = static_cast<uint32_t>((rate + 999'999) / 1'000'000);
  return speed_mbps == 0 || (rate != 0 && rate_mbps < speed_mbps) ? rate_mbps : speed_mbps;
}

using dpdk::PortKind;

// As on rxe, GID 0 is the link-local address and GID 1 the first IPv4 address.
std::vector<nic::PortAddress> assign_gids(std::vector<nic::PortAddress> table,
                                          std::vector<nic::PortAddress> wanted) {
  const bool first_time = table.empty();
  table.resize(std::max<size_t>(table.size(), 2));
  const auto position = [](auto& addresses, const Ip& ip) {
    return std::ranges::find(addresses, ip,
                             [](const nic::PortAddress& address) { return address.cidr.ip; });
  };
  for (nic::PortAddress& entry : table) {
    if (position(wanted, entry.cidr.ip) == wanted.end()) entry = {};
  }
  table[0] = wanted[0];
  if (first_time) {
    std::stable_partition(wanted.begin(), wanted.end(),
                          [](auto& address) { return address.cidr.ip.is_v4(); });
  }
  for (const nic::PortAddress& address : wanted) {
    auto slot = position(table, address.cidr.ip);
    if (slot == table.end()) slot = std::ranges::find_if(table, &nic::PortAddress::is_free);
    if (slot != table.end()) {
      *slot = address;
    } else if (table.size() + 1 < limits::gids) {  // rdma-core's tests need one free entry.
      table.push_back(address);
    }
  }
  return table;
}

}  // namespace

Interface::Interface(EventLoop& loop, const DeviceConfig& config, dpdk::Port* port,
                     uint64_t switch_rate, const Siblings& siblings, Handlers handlers)
    : number_(config.number),
      config_(config.port),
      port_(port),
      switch_rate_(switch_rate),
      siblings_(siblings),
      handlers_(std::move(handlers)),
      kernel_name_(kernel_name_of(config_.options)),
      poll_(loop) {
  if (stands_for_host() || !kernel_name_.empty()) {
    changes_.emplace(loop, netlink_.emplace().changes_fd());
    watch_kernel();
  }
  state_ = read_state();
  kernel_drops_ = link_.rx_dropped;
  if (port_ != nullptr) poll();
}

std::string Interface::driver() const {
  return port_ != nullptr ? port_->driver() : stands_for_host() ? "loopback" : "switch";
}

std::string Interface::name() const {
  const std::string& name = config_.options.name;
  return kernel_name().empty() ? name.substr(0, name.find(',')) : kernel_name();
}

void Interface::watch_kernel() {
  changes_->when_readable([this] {
    netlink_->clear_changes();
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
  const nic::PortState before = std::exchange(state_, read_state());
  if (before != state_) handlers_.changed(before);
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

nic::PortState Interface::read_state() {
  const dpdk::PortOptions& options = config_.options;
  nic::PortState state{
      .disabled = disabled_, .vlan = config_.vlan, .icrc = config_.icrc, .pkey = config_.pkey};
  if (port_ == nullptr) {
    state.link_mtu = options.mtu.value_or(limits::link_mtu);
    state.kernel_mac = *options.mac;
    state.alone = siblings_.is_alone_on_switch(number_);
    state.speed_mbps = slower_of(0, switch_rate_);
  } else {
    const dpdk::LinkStatus link = port_->link();
    state.up = link.up;
    state.speed_mbps = link.speed_mbps;
    state.link_mtu = port_->mtu();
    state.kernel_mac = port_->mac();
  }
  if (!kernel_name_.empty()) {
    link_.up = false;  // If it is gone, it stays as it last was, but down.
    link_ = netlink_->link(kernel_name_).value_or(link_);
    state.up = link_.up && (state.up || !config_.is_udp());
    const bool shared = config_.shares_interface();
    state.link_mtu = std::min(link_.mtu, shared ? options.mtu.value_or(link_.mtu) : state.link_mtu);
    if (!config_.is_udp()) state.kernel_mac = link_.mac;
  }
  state.speed_mbps = slower_of(state.speed_mbps, config_.rate);
  state.up = state.up && !held_down_ && !disabled_;
  state.mac = options.mac.value_or(state.kernel_mac);
  std::vector<Ip> taken;
  if (stands_for_host()) taken = siblings_.addresses_besides(number_);
  state.gids = assign_gids(state_.gids, read_addresses(state.mac, taken));
  state.has_all_loopback = stands_for_host();
  std::ranges::copy_if(taken, std::back_inserter(state.others_loopback), &Ip::is_loopback);
  return state;
}

// The link-local address comes first. The device that stands for the host has all the namespace's
// addresses but those that are `taken`, since some middleware never uses `lo`. It sends nothing on
// their interfaces.
std::vector<nic::PortAddress> Interface::read_addresses(const Mac& mac,
                                                        const std::vector<Ip>& taken) {
  const std::string own_name = kernel_name();
  std::vector<KernelAddress>& kernel = kernel_addresses_;
  if (netlink_) kernel = netlink_->addresses();
  if (!stands_for_host())
    std::erase_if(kernel, [&](const KernelAddress& other) { return other.link != link_.index; });

  std::vector<nic::PortAddress> addresses;
  const auto add = [&](const Cidr& cidr, const std::string& interface) {
    // af_xdp takes every frame, so the kernel answers nothing.
    const bool in_kernel = config_.options.kind == PortKind::iface &&
                           std::ranges::any_of(kernel, [&](const KernelAddress& other) {
                             return other.usable && other.cidr.ip == cidr.ip;
                           });
    const auto same = [&](const nic::PortAddress& other) { return other.cidr.ip == cidr.ip; };
    if (std::ranges::none_of(addresses, same)) addresses.push_back({cidr, interface, in_kernel});
  };
  // A socket can send only from the kernel's link-local address, which need not come from the MAC.
  const auto local =
      std::ranges::find_if(kernel, [](auto& other) { return other.cidr.ip.is_link_local(); });
  add(config_.is_udp() && local != kernel.end() ? local->cidr : Cidr{Ip::link_local(mac), 64},
      own_name);
  for (const Cidr& cidr : config_.addresses) add(cidr, own_name);
  if (stands_for_host()) {
    add(*Cidr::parse("127.0.0.1/8"), own_name);
    add(*Cidr::parse("::1/128"), own_name);
    const std::vector<KernelLink> links = netlink_->links();
    for (const KernelAddress& address : kernel) {
      const auto link = std::ranges::find(links, address.link, &KernelLink::index);
      if (link != links.end() && std::ranges::count(taken, address.cidr.ip) == 0)
        add(address.cidr, link->name);
    }
  } else if (config_.addresses.empty()) {
    if (const auto address = port_->default_address()) add(*address, own_name);
    for (const KernelAddress& address : kernel) add(address.cidr, own_name);
  }
  return addresses;
}

// What the config says comes first: the subnets that only it gives, and then its gateways.
std::optional<nic::Hop> Interface::next_hop(const Ip& source, const Ip& destination) {
  using nic::Hop;
  if (port_ == nullptr)
    return siblings_.mac_on_switch(destination) ? std::optional(Hop{destination}) : std::nullopt;
  if (destination.is_loopback()) return std::nullopt;
  bool on_link = false;
  for (const nic::PortAddress& address : state_.gids) {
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
  const KernelRoute route = netlink_->route(has_source ? source : Ip{}, destination, link_.index);
  if (route.kind == KernelRoute::Kind::usable)
    return Hop{route.hop, state_.find(route.source) != nullptr ? route.source : Ip{}};
  if (on_link && route.kind == KernelRoute::Kind::none) return Hop{destination};
  return std::nullopt;
}

// Devices on the switch know one another, so no ARP disturbs the others.
std::optional<Mac> Interface::permanent_neighbour(const Ip& ip) {
  if (port_ == nullptr) return siblings_.mac_on_switch(ip);
  if (config_.is_udp()) return dpdk::any_neighbour;
  return kernel_name_.empty() ? std::nullopt : netlink_->permanent_neighbour(ip, link_.index);
}

// The kernel hears no queries behind af_xdp, and would not tag its reports.
unsigned Interface::link_for_groups() const {
  return config_.shares_interface() && state_.vlan == wire::untagged ? link_.index : 0;
}

}  // namespace uroce::emulator
