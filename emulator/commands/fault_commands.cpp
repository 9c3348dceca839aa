// `fault add`, `fault list` and `fault clear`, and the start of a run with its faults.
#include "common/json.hpp"
#include "emulator/clients/shim_path.hpp"
#include "emulator/commands/commands.hpp"
#include "emulator/commands/request.hpp"
#include "emulator/device.hpp"

namespace uroce::emulator {
namespace {

Faults::Scope scope_of(const Credentials& caller) {
  return {caller.is_trusted() ? std::nullopt : std::optional<uint32_t>(caller.uid)};
}

std::vector<FaultSpec> specs_of(const Command& command) {
  std::vector<FaultSpec> specs;
  for (const FaultFields& fields : faults_in(command.request)) {
    specs.push_back(parse_fault(fields, command.device.config().qps));
  }
  return specs;
}

Json rules_json(const FaultRules& rules) {
  Json list = Json::array();
  for (const auto& rule : rules) {
    list.push_back({{"id", rule->id},
                    {"action", name(rule->spec.action)},
                    {"fields", rule->spec.fields},
                    {"uid", rule->uid ? Json(*rule->uid) : Json()},
                    {"run", rule->run != 0 ? Json(rule->run) : Json()},
                    {"matched", rule->matched.load()},
                    {"applied", rule->applied.load()}});
  }
  return list;
}

// The answer waits until every lcore has the change.
void answer_in_force(const Command& command, const Json& result) {
  command.device.lcores().when_caught_up([answer = command.answer, result] { answer(result); });
}

}  // namespace

void add_faults(const Command& command) {
  answer_in_force(command, rules_json(command.device.faults().add(specs_of(command),
                                                                  scope_of(command.caller))));
}

void list_faults(const Command& command) {
  command.answer(rules_json(command.device.faults().list(scope_of(command.caller))));
}

void clear_faults(const Command& command) {
  const auto id = command.request.contains("id")
                      ? std::optional(command.request["id"].get<uint32_t>())
                      : std::nullopt;
  const size_t removed = command.device.faults().remove(scope_of(command.caller), id);
  if (id && removed == 0)
    throw std::runtime_error("there is no fault " + std::to_string(*id) +
                             "; `uroce fault list` shows them");
  answer_in_force(command, {{"removed", removed}});
}

// The run's process comes as a pidfd, since its pid may mean another process here, or none.
void begin_run(const Command& command) {
  Device& device = command.device;
  const std::vector<FaultSpec> specs = specs_of(command);
  const uint32_t run = device.runs().begin(command.fds.empty() ? Fd() : std::move(command.fds[0]),
                                           command.caller.uid);
  if (run == 0 && !specs.empty()) {
    throw std::runtime_error(
        "the daemon cannot see when this command ends, so it cannot give it faults. That takes "
        "pidfd_open, from Linux 5.3");
  }
  const FaultRules rules =
      specs.empty() ? FaultRules{} : device.faults().add(specs, {command.caller.uid, run});
  device.hw_counters().refresh();  // The command may only read them.
  const std::filesystem::path& sysfs = device.clients().sysfs_root();
  answer_in_force(
      command,
      {{"run", run}, {"sysfs", sysfs}, {"shim", shim_path(sysfs)}, {"faults", rules_json(rules)}});
}

}  // namespace uroce::emulator
