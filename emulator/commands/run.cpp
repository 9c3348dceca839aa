// The start of a run: the devices that it sees, its links and its faults.
#include <fmt/format.h>

#include "common/json.hpp"
#include "emulator/commands/commands.hpp"
#include "emulator/commands/run_link.hpp"
#include "emulator/daemon/shim_path.hpp"

namespace uroce::emulator {
namespace {

bool adds_what_it_lacks(const Command& command) {
  return command.daemon.is_on_demand() && command.caller.is_trusted();
}

// A device that was removed under another run stays so.
const Device& provide_to_run(Daemon& daemon, const std::string& name) {
  const Device* known = daemon.devices().find(name);
  return known != nullptr && is_among(known->number(), daemon.seen_by_runs())
             ? *known
             : provide_device(daemon.devices(), name);
}

DeviceSet first_devices(const Command& command, unsigned count) {
  if (count == 0 || count > limits::devices)
    throw UsageError("--devices", fmt::format("it must be from 1 to {}", limits::devices));
  Devices& devices = command.daemon.devices();
  DeviceSet set = 0;
  if (adds_what_it_lacks(command)) {
    for (unsigned number = 0; number < count; ++number)
      set |= only_device(provide_to_run(command.daemon, default_device_name(number)).number());
    return set;
  }
  for (const Device* device : devices.all()) {
    if (device->is_present() && std::cmp_less(std::popcount(set), count))
      set |= only_device(device->number());
  }
  if (std::cmp_equal(std::popcount(set), count)) return set;
  throw std::runtime_error(
      fmt::format("--devices is {}, and the running daemon has {}. Add more with `uroce device "
                  "add`, or name another --socket, on which this run starts its own daemon",
                  count, std::popcount(set)));
}

// A name that no device has is more likely a slip than a wish, unless it is one of the default.
const Device& device_to_show(const Command& command, const std::string& name) {
  Devices& devices = command.daemon.devices();
  for (unsigned number = 0; number < limits::devices && adds_what_it_lacks(command); ++number) {
    if (name == default_device_name(number)) provide_to_run(command.daemon, name);
  }
  const Device* device = devices.find(name);
  if (device == nullptr) throw UsageError("--only", no_such_device(name, devices.configs()));
  if (device->is_present()) return *device;
  throw std::runtime_error(removed_device(name));
}

// A run that asks for nothing sees what the run around it sees, or else the standing devices.
verbs::View view_of(const Command& command) {
  const Json& request = command.request;
  const auto only = request.value("only", std::vector<std::string>{});
  verbs::View view = command.view();
  if (request.contains("devices")) view = {first_devices(command, request["devices"])};
  if (only.empty()) return view;
  view = {.hides_host = true};
  for (const std::string& name : only)
    view.devices |= only_device(device_to_show(command, name).number());
  return view;
}

}  // namespace

// The run's process comes as a pidfd, since its pid may mean another process here, or none.
void begin_run(const Command& command) {
  Daemon& daemon = command.daemon;
  const verbs::View view = view_of(command);
  const DeviceSet seen = daemon.devices().in_view(view.devices);
  const std::vector<nic::FaultSpec> specs = faults_of(command);
  Runs::Terms terms{command.caller.uid, command.request.value("pid", 0), view.devices,
                    command.request.value("shell", false)};
  const RunLink link(command, view, terms);
  terms.link = link.settings();
  const uint32_t run =
      daemon.runs().begin(command.fds.empty() ? Fd() : std::move(command.fds[0]), terms);
  if (run == 0 && (!specs.empty() || terms.link)) {
    throw std::runtime_error(
        "the daemon cannot see when this command ends, so it cannot give it faults, a rate or a "
        "delay. That takes pidfd_open, from Linux 5.3");
  }
  link.apply();
  const nic::FaultRules rules =
      specs.empty() ? nic::FaultRules{} : daemon.faults().add(specs, {command.caller.uid, run});
  for (Device* device : daemon.devices().all()) {
    // The command may only read them.
    if (is_among(device->number(), seen)) device->hw_counters().refresh();
  }
  command.answer_in_force({{"run", run},
                           {"sysfs", daemon.tree().folder_for(view)},
                           {"shim", shim_path(daemon.tree().root())},
                           {"faults", faults_json(rules)},
                           {"warnings", link.warnings()}});
}

}  // namespace uroce::emulator
