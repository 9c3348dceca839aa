// `device add`, `device remove`, `device down` and `device up`.
#include "common/json.hpp"
#include "common/values.hpp"
#include "emulator/commands/commands.hpp"

namespace uroce::emulator {
namespace {

// rxeK gets the number K, and so the address 127.1.0.K, unless another device has that number.
unsigned number_for(const Devices& devices, const std::string& name) {
  std::optional<unsigned> first_free;
  for (unsigned number = 0; number < limits::devices; ++number) {
    if (devices.find(number) != nullptr) continue;
    if (default_device_name(number) == name) return number;
    if (!first_free) first_free = number;
  }
  if (first_free) return *first_free;
  throw std::runtime_error("the daemon has " + std::to_string(limits::devices) +
                           " devices, with those that were removed, which is the limit");
}

// That of the first device that was removed or is yet to be made.
std::string first_free_name(const Devices& devices) {
  for (unsigned number = 0;; ++number) {
    const Device* device = devices.find(number);
    if (device != nullptr && !device->is_present()) return device->name();
    if (device == nullptr && devices.find(default_device_name(number)) == nullptr)
      return default_device_name(number);
  }
}

// With only one device, a command need not name it.
Device& present_device(const Command& command) {
  command.require_trust();
  std::vector<Device*> devices = command.devices();
  if (!command.named_device())
    std::erase_if(devices, [](Device* one) { return !one->is_present(); });
  if (devices.empty())
    throw std::runtime_error("every device was removed; `uroce device add` brings one back");
  if (devices.size() > 1) {
    std::vector<std::string> names;
    for (const Device* device : devices) names.push_back(device->name());
    throw UsageError("name one of the devices: " + joined(names));
  }
  Device& device = *devices.front();
  if (!device.is_present())
    throw std::runtime_error(device.name() + " was removed; `uroce device add " + device.name() +
                             "` brings it back");
  return device;
}

void answer_with_state(const Command& command, const Device& device) {
  const char* link = device.host().state().up ? "up" : "down";
  command.answer_in_force(
      {{"device", device.name()}, {"state", device.is_present() ? link : "removed"}});
}

}  // namespace

Device& provide_device(Devices& devices, const std::string& name, bool standing) {
  Device* const known = devices.find(name);
  if (known == nullptr) return devices.add(number_for(devices, name), name, standing);
  if (!known->is_present()) known->bring_back();
  return *known;
}

void add_device(const Command& command) {
  command.require_trust();
  Devices& devices = command.daemon.devices();
  const std::string name = command.request.value("device", first_free_name(devices));
  if (!is_device_name(name))
    throw UsageError("\"" + excerpt(name) + "\" is no device's name, which is " + device_name_form);
  if (const Device* known = devices.find(name); known != nullptr && known->is_present())
    throw std::runtime_error("there is a device " + name + " already");
  answer_with_state(command, provide_device(devices, name, true));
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
