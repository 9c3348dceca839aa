#include "emulator/daemon/devices.hpp"

namespace uroce::emulator {

void Devices::start(std::vector<DeviceConfig> configs) {
  for (DeviceConfig& config : configs) {
    const unsigned number = config.number;
    devices_.emplace(number, std::make_unique<Device>(shared_, std::move(config)));
    configured_ |= only_device(number);
  }
  refresh_switch();
  reset_standing();
  for (Device* device : all()) device->start();
}

Device& Devices::add(unsigned number, const std::string& name) {
  DeviceConfig config = device_with(number, {.origin = "cannot add the device", .device = name});
  for (const DeviceConfig* other : configs()) check_apart(config.port, other->port);
  Device& device =
      *devices_.emplace(number, std::make_unique<Device>(shared_, std::move(config))).first->second;
  try {
    device.start();
  } catch (const std::exception&) {
    if (!device.is_present()) devices_.erase(number);  // Nothing knows of it yet.
    throw;
  }
  refresh_switch();
  device.host().start_receiving();
  return device;
}

void Devices::set_standing(DeviceSet devices) {
  if (devices != standing_) shared_.tree.set_standing(standing_ = devices);
}

void Devices::refresh_switch() {
  for (Device* device : all()) {
    if (device->config().port.is_on_switch()) device->host().interface().refresh();
  }
}

void Devices::refresh_first() {
  Device* const first = find(0U);
  if (first != nullptr && first->config().port.is_on_switch()) first->host().interface().refresh();
}

std::vector<Device*> Devices::all() const {
  std::vector<Device*> list;
  for (const auto& [number, device] : devices_) list.push_back(device.get());
  return list;
}

Device* Devices::find(unsigned number) const {
  const auto found = devices_.find(number);
  return found != devices_.end() ? found->second.get() : nullptr;
}

Device* Devices::find(const std::string& name) const {
  const auto found = std::ranges::find_if(
      devices_, [&](const auto& entry) { return entry.second->name() == name; });
  return found != devices_.end() ? found->second.get() : nullptr;
}

Device& Devices::named(const std::string& name) const {
  if (Device* device = find(name)) return *device;
  throw UsageError(no_such_device(name, configs()));
}

DeviceConfigs Devices::configs() const {
  DeviceConfigs list;
  for (const auto& [number, device] : devices_) list.push_back(&device->config());
  return list;
}

DeviceSet Devices::on_switch() const {
  DeviceSet set = 0;
  for (const auto& [number, device] : devices_) {
    if (device->config().port.is_on_switch()) set |= only_device(number);
  }
  return set;
}

std::vector<std::string> Devices::names_of(DeviceSet set) const {
  std::vector<std::string> names;
  for (const auto& [number, device] : devices_) {
    if (is_among(number, set)) names.push_back(device->name());
  }
  return names;
}

void Devices::take_snapshot(const std::vector<Device*>& devices,
                            const std::function<void(const Snapshot&)>& done) const {
  std::vector<NicHost*> hosts;
  for (Device* device : devices) hosts.emplace_back(&device->host())->interface().refresh();
  shared_.nic.lcores.when_handed_over([&lcores = shared_.nic.lcores, hosts, done] {
    emulator::take_snapshot(lcores, hosts, Detail::qps, done);
  });
}

explain::Surroundings Devices::surroundings(std::optional<unsigned> number) const {
  Device* const device = number ? find(*number) : nullptr;
  if (device == nullptr) return {};
  explain::Surroundings surroundings = device->surroundings();
  if (size() > 1) surroundings.device = device->name();
  return surroundings;
}

std::vector<Ip> Devices::addresses_besides(unsigned device) const {
  std::vector<Ip> addresses;
  for (const auto& [number, other] : devices_) {
    for (const nic::PortAddress& address : other->host().state().gids) {
      if (number != device && !address.is_free()) addresses.push_back(address.cidr.ip);
    }
  }
  return addresses;
}

bool Devices::is_alone_on_switch(unsigned device) const {
  return (on_switch() & ~only_device(device)) == 0;
}

std::optional<Mac> Devices::mac_on_switch(const Ip& ip) const {
  for (const auto& [number, device] : devices_) {
    const nic::PortState& port = device->host().state();
    if (device->config().port.is_on_switch() && port.owns(ip)) return port.mac;
  }
  return std::nullopt;
}

bool Devices::have_guid(const std::array<uint8_t, 8>& guid) const {
  return std::ranges::any_of(
      devices_, [&](const auto& entry) { return entry.second->host().guid() == guid; });
}

}  // namespace uroce::emulator
