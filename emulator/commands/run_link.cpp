#include "emulator/commands/run_link.hpp"

#include <fmt/format.h>

#include "common/json.hpp"
#include "common/values.hpp"
#include "emulator/config/links.hpp"

namespace uroce::emulator {
namespace {

std::optional<std::string> flag_in(const Json& request, const char* key) {
  return request.contains(key) ? std::optional(request[key].get<std::string>()) : std::nullopt;
}

// The caller's variables may be another daemon's, whose runs have numbers of their own.
const Runs::Terms* run_around(const Command& command) {
  const std::string folder = command.request.value("within", "") + "/";
  if (!folder.starts_with(command.daemon.tree().root().string() + "/")) return nullptr;
  return command.daemon.runs().find(command.request.value("within_run", 0U));
}

bool is_same_shell(const Runs::Terms& one, const Runs::Terms& other) {
  return one.is_a_shell && other.is_a_shell && one.uid == other.uid && one.pid == other.pid;
}

}  // namespace

RunLink::RunLink(const Command& command, const verbs::View& view, const Runs::Terms& terms)
    : daemon_(command.daemon) {
  const auto rate = flag_in(command.request, "rate");
  const auto delay = flag_in(command.request, "delay");
  const nic::LinkSettings& usual = daemon_.switch_settings().link;
  const Runs::Terms* around = run_around(command);
  const nic::LinkSettings wanted =
      with_link_flags(around != nullptr ? around->link.value_or(usual) : usual, rate, delay);
  if (wanted != usual) settings_ = wanted;
  if (!rate && !delay) return;
  check_reach(view, rate ? "--rate" : "--delay");
  check_others(command.caller,
               around != nullptr && is_same_shell(*around, terms) ? around : nullptr);
}

// A node's peers are in other runs, and a daemon that was started on demand adds their devices.
void RunLink::check_reach(const verbs::View& view, const char* flag) {
  const Devices& devices = daemon_.devices();
  const DeviceSet seen = devices.in_view(view.devices);
  const DeviceSet with_ports = seen & ~devices.on_switch();
  const std::string apart = fmt::format("it shapes the links to the switch, and not the port of {}",
                                        joined(devices.names_of(with_ports)));
  const char* instead = ". For a device with a port, set rate under [port], or add a delay fault";
  if (seen == with_ports) throw UsageError(flag, apart + instead);
  const bool has_peer = view.hides_host ? daemon_.is_on_demand() || devices.is_switch_in_use()
                                        : std::popcount(seen & ~with_ports) > 1;
  if (!has_peer) {
    throw UsageError(
        flag, fmt::format("it shapes the links between devices, but of those on the switch this "
                          "run has only {}, whose frames loop back inside it. {}",
                          joined(devices.names_of(seen & ~with_ports)),
                          daemon_.is_on_demand()
                              ? "Add --devices 2, and give each end a device of its own"
                          : devices.is_switch_in_use()
                              ? "Ask for more with --devices, or make it a node with --only"
                              : "Add a device with `uroce device add`"));
  }
  if (with_ports != 0) warnings_.push_back(flag + (": " + apart));
}

// A `shell` that calls `uroce env` again is still the process of its earlier runs. Those follow the
// new flags, or it could never change them.
void RunLink::check_others(const Credentials& caller, const Runs::Terms* shell) {
  for (const auto& [number, other] : daemon_.runs().with_links()) {
    if (shell != nullptr && is_same_shell(*shell, other)) {
      superseded_.push_back(number);
    } else if (settings_ && other.link != settings_) {
      throw std::runtime_error(fmt::format(
          "{} conflicts with {}, which {} has on this daemon. Give the same flags, wait for that "
          "run to end, or name another --socket, on which this run starts its own daemon",
          link_flags_text(*settings_), link_flags_text(*other.link),
          may_see(caller, {other.uid}) ? fmt::format("the run of pid {}", other.pid)
                                       : "another user's run"));
    }
  }
}

void RunLink::apply() const {
  for (const uint32_t run : superseded_) daemon_.runs().set_link(run, settings_);
  if (settings_ || !superseded_.empty()) daemon_.apply_run_links();
}

}  // namespace uroce::emulator
