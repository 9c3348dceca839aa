// Finds the devices and static QPs that a fault or a command names.
#include <random>

#include "common/values.hpp"
#include "emulator/config/config.hpp"

namespace uroce::emulator {

std::string no_such_device(const std::string& name, const DeviceConfigs& devices) {
  std::vector<std::string> names;
  for (const DeviceConfig* device : devices) names.push_back(device->port.device);
  return "there is no device \"" + excerpt(name) + "\". The devices are: " + joined(names);
}

std::string removed_device(const std::string& name) {
  return name + " was removed; `uroce device add " + name + "` brings it back";
}

std::pair<const DeviceConfig*, const QpConfig*> find_static_qp(const std::string& name,
                                                               const DeviceConfigs& devices) {
  for (const DeviceConfig* device : devices) {
    const auto qp = std::ranges::find(device->qps, name, &QpConfig::name);
    if (qp != device->qps.end()) return {device, &*qp};
  }
  return {};
}

nic::FaultSpec parse_fault(nic::FaultFields fields, const DeviceConfigs& devices) {
  const auto named = [&](const std::string& name) {
    return std::ranges::find(devices, trimmed(name),
                             [](const DeviceConfig* one) { return one->port.device; });
  };
  const DeviceConfig* device = nullptr;
  if (const auto name = fields.find("device"); name != fields.end()) {
    const auto found = named(name->second);
    if (found == devices.end()) throw BadField("device", no_such_device(name->second, devices));
    device = *found;
  }
  const auto [home, qp] = find_static_qp(fields.contains("qp") ? fields["qp"] : "", devices);
  if (qp != nullptr) {
    if (device != nullptr && device != home) {
      throw BadField("qp", "the QP \"" + qp->name + "\" is on " + home->port.device + ", not on " +
                               device->port.device);
    }
    device = home;
    fields["qp"] = std::to_string(raw(qp->qpn));
    if (devices.size() > 1) fields["device"] = home->port.device;
  }
  nic::FaultSpec spec = nic::FaultSpec::parse(fields, std::random_device{}());
  if (device != nullptr) spec.device = device->number;
  if (spec.peer && spec.peer->ips.empty()) {
    const auto found = named(fields["peer"]);
    if (found == devices.end()) {
      throw BadField("peer", "peer must be a device or an IP address, and " +
                                 no_such_device(fields["peer"], devices));
    }
    spec.peer->device = (*found)->number;
  }
  return spec;
}

}  // namespace uroce::emulator
