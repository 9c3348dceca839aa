// `device add`, `device remove`, `device down` and `device up`.
#include "common/json.hpp"
#include "common/values.hpp"
#include "emulator/commands/commands.hpp"

namespace uroce::emulator {
namespace {

// rxeK gets the number K, and so the address 127.1.0.K. Other names take numbers from the top, to
// leave it free.
unsigned number_for(const Devices& devices, const std::string& name) {
  std::optional<unsigned> last_free;
  for (unsigned number = 0; number < limits::devices; ++number) {
    if (devices.find(number) != nullptr) continue;
    if (default_device_name(number) == name) return number;
    last_free = number;
  }
  if (last_free) return *last_free;
  throw std::runtime_error("the daemon has " + std::to_string(limits::devices) +
                           " devices, with those that were removed, which is the limit");
}

// That of the first device that was removed, is yet to be made, or is only another run's.
std::string first_free_name(const Devices& devices, DeviceSet seen) {
  for (unsigned number = 0;; ++number) {
    const Device* device = devices.find(number);
    if (device != nullptr && (!device->is_present() || !is_among(number, seen)))
      return device->name();
    if (device == nullptr && devices.find(default_device_name(number)) == nullptr)
      return default_device_name(number);
  }
}

// A caller that sees only one device need not name it.
Device& present_device(const Command& command) {
  command.require_trust();
  std::vector<Device*> devices = command.devices();
  const DeviceSet seen = command.daemon.devices().in_view(command.view().devices);
  if (!command.named_device())
    std::erase_if(
        devices, [&](Device* one) { return !one->is_present() || !is_among(one->number(), seen); });
  if (devices.empty())
    throw std::runtime_error("every device was removed; `uroce device add` brings one back");
  if (devices.size() > 1) {
    std::vector<std::string> names(devices.size());
    std::ranges::transform(devices, names.begin(), &Device::name);
    throw UsageError("name one of the devices: " + joined(names));
  }
  Device& device = *devices.front();
  if (!device.is_present()) throw std::runtime_error(removed_device(device.name()));
  return device;
}

void answer_with_state(const Command& command, const Device& device) {
  const char* link = device.host().state().up ? "up" : "down";
  command.answer_in_force(
      {{"device", device.name()}, {"state", device.is_present() ? link : "removed"}});
}

}  // namespace

Device& provide_device(Devices& devices, const std::string& name) {
  Device* const known = devices.find(name);
  if (known == nullptr) return devices.add(number_for(devices, name), name);
  if (!known->is_present()) known->bring_back();
  return *known;
}

void add_device(const Command& command) {
  command.require_trust();
  Devices& devices = command.daemon.devices();
  const DeviceSet seen = command.view().devices | devices.standing();
  const std::string name = command.request.value("device", first_free_name(devices, seen));
  if (!is_device_name(name))
    throw UsageError("\"" + excerpt(name) + "\" is no device's name, which is " + device_name_form);
  const Device* const known = devices.find(name);
  if (known != nullptr && known->is_present() && is_among(known->number(), seen))
    throw std::runtime_error("there is a device " + name + " already");
  const Device& device = provide_device(devices, name);
  if (!is_among(device.number(), seen))
    devices.set_standing(devices.standing() | only_device(device.number()));
  answer_with_state(command, device);
}

void remove_device(const Command& command) {
  Device& device = present_device(command);
  command.daemon.restore_after_runs(device);
  device.remove();
  answer_with_state(command, device);
}

void take_device_down(const Command& command) {
  Device& device = present_device(command);
  command.daemon.restore_after_runs(device);
  device.set_down(true);
  answer_with_state(command, device);
}

void bring_device_up(const Command& command) {
  Device& device = present_device(command);
  device.set_down(false);
  answer_with_state(command, device);
}

}  // namespace uroce::emulator
