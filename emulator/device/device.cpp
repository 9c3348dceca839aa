#include "emulator/device/device.hpp"

#include <fmt/format.h>

#include "emulator/runtime/log.hpp"

namespace uroce::emulator {
namespace {

// The first few of `items`, each as `text` gives it.
template <class Items, class Text>
std::string some_of(const Items& items, Text text) {
  constexpr size_t shown = 8;
  std::string list;
  for (size_t i = 0; i < std::min(items.size(), shown); ++i)
    list += (i == 0 ? "" : ", ") + text(items[i]);
  return items.size() > shown ? fmt::format("{} and {} more", list, items.size() - shown) : list;
}

}  // namespace

Device::Device(const Shared& shared, DeviceConfig config)
    : shared_(shared),
      config_(std::move(config)),
      host_(shared.nic, config_,
            {.port_changed = [this](const nic::PortState& before) { on_port_change(before); },
             .cm_activity = [this] { shared_.cm.on_events(number()); },
             .cm_owner =
                 [this](const wire::Packet& packet) {
                   return shared_.cm.owner_of(number(), packet);
                 }}),
      cm_access_(shared.nic.loop, host_),
      targets_(shared.nic.loop, host_, shared.cm, config_),
      clients_(shared.nic.loop, shared.descriptors, host_, shared.faults),
      hw_counters_(shared.nic.loop, host_, clients_, shared.tree) {}

void Device::start() {
  appear();
  host_.start();
  shared_.faults.attach(host_);
  targets_.start();
  warn_of_large_mtus();
  const nic::PortState& port = host_.state();
  log::info(fmt::format("{} on {} ({}), link {}, RDMA MTU {}, addresses {}", name(),
                        host_.interface().name(), host_.interface().driver(),
                        port.up ? "up" : "down", port.rdma_mtu(), surroundings().addresses));
}

void Device::appear() {
  shared_.tree.add({number(), name(), host_.interface().kernel_name(), config_.port.pci_address,
                    host_.numa_node()},
                   clients_.port());
  is_present_ = true;
  hw_counters_.set_listed(true);
  shared_.cm.add_device(number(), cm_access_);
}

void Device::set_down(bool down) { host_.interface().disable(down); }

// Programs learn of the removal, and not of a link that goes down before it.
void Device::remove() {
  is_present_ = false;
  clients_.on_removal();
  shared_.cm.remove_device(number());  // It tells the peers, while frames still leave.
  host_.interface().disable(true);
  hw_counters_.set_listed(false);
  shared_.tree.remove(number());
  log::info(name() + " was removed");
}

// A program's librdmacm keeps its dead context for a GUID, and lists the devices again only for a
// GUID that it does not know.
void Device::bring_back() { come_back_as(generation_ + 1); }

void Device::restore() { is_present_ ? set_down(false) : come_back_as(0); }

void Device::come_back_as(uint8_t generation) {
  host_.set_generation(generation_ = generation);
  clients_.on_guid_change();
  appear();
  set_down(false);
  hw_counters_.refresh();
  log::info(name() + " is back");
}

void Device::on_port_change(const nic::PortState& before) {
  const nic::PortState& port = host_.state();
  clients_.on_port_change(before);
  if (port.gids != before.gids) shared_.addresses_changed();
  if (!is_present_) return;
  try {
    shared_.tree.update(number(), clients_.port());
  } catch (const std::system_error& error) {
    log::warning(error.what());
  }
  for (const nic::PortAddress& address : before.gids) {
    if (!address.is_free() && !port.owns(address.cidr.ip))
      shared_.cm.address_removed(number(), address.cidr.ip);
  }
  if (before.up && !port.up) hw_counters_.count_link_down();
  if (port.up != before.up)
    log::info(fmt::format("{} on {}: link {}", name(), host_.interface().name(),
                          port.up ? "up" : "down"));
  if (port.rdma_mtu() != before.rdma_mtu()) warn_of_large_mtus();
}

// Small requests still work on such a QP, and the link's MTU may yet be raised.
bool Device::warn_of_large_mtu(const QpConfig& qp) const {
  const nic::PortState& port = host_.state();
  if (qp.attributes.mtu <= port.rdma_mtu()) return false;
  log::warning(fmt::format(
      "QP \"{}\" has mtu {}, but a link MTU of {} carries only {}: full packets will be lost",
      qp.name, qp.attributes.mtu, port.link_mtu, port.rdma_mtu()));
  return true;
}

// One warning is enough.
void Device::warn_of_large_mtus() const {
  for (const QpConfig& qp : config_.qps) {
    if (warn_of_large_mtu(qp)) return;
  }
}

explain::Surroundings Device::surroundings() {
  std::vector<nic::PortAddress> addresses = host_.state().gids;
  std::rotate(addresses.begin(), addresses.begin() + 1, addresses.end());  // Link-local last.
  std::erase_if(addresses, std::mem_fn(&nic::PortAddress::is_free));
  const std::string qps = some_of(config_.qps, [](const QpConfig& qp) {
    return fmt::format("{:#x} ({})", raw(qp.qpn), qp.name);
  });
  const std::string regions = some_of(targets_.regions().all(), [](const auto& entry) {
    return fmt::format("{:#x} ({})", raw(entry->region.key), entry->config.name);
  });
  return {.addresses = some_of(
              addresses, [](const nic::PortAddress& address) { return address.cidr.ip.text(); }),
          .qps = qps.empty() ? "none in the config; `uroce status` lists those of programs" : qps,
          .regions = regions.empty() ? "" : "The config's rkeys: " + regions + ".",
          .qp_name = [this](Qpn qpn) { return targets_.name_of(qpn); }};
}

}  // namespace uroce::emulator
