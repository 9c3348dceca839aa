// `fault add`, `fault list` and `fault clear`.
#include "common/json.hpp"
#include "emulator/commands/commands.hpp"
#include "emulator/commands/request.hpp"

namespace uroce::emulator {
namespace {

Faults::Scope scope_of(const Credentials& caller) {
  return {caller.is_trusted() ? std::nullopt : std::optional<uint32_t>(caller.uid)};
}

}  // namespace

std::vector<nic::FaultSpec> faults_of(const Command& command) {
  std::vector<nic::FaultSpec> specs;
  for (const nic::FaultFields& fields : faults_in(command.request))
    specs.push_back(parse_fault(fields, command.daemon.devices().configs()));
  return specs;
}

Json faults_json(const nic::FaultRules& rules) {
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

void add_faults(const Command& command) {
  command.answer_in_force(
      faults_json(command.daemon.faults().add(faults_of(command), scope_of(command.caller))));
}

// A device's list has the faults for all devices too, but clearing its faults leaves those.
void list_faults(const Command& command) {
  nic::FaultRules rules = command.daemon.faults().list(scope_of(command.caller));
  if (const auto device = command.named_device())
    std::erase_if(rules, [&](const auto& rule) { return !rule->spec.is_for(*device); });
  command.answer(faults_json(rules));
}

void clear_faults(const Command& command) {
  const auto id = command.request.contains("id")
                      ? std::optional(command.request["id"].get<uint32_t>())
                      : std::nullopt;
  Faults::Scope scope = scope_of(command.caller);
  scope.device = command.named_device();
  const size_t removed = command.daemon.faults().remove(scope, id);
  if (id && removed == 0)
    throw std::runtime_error("there is no fault " + std::to_string(*id) +
                             "; `uroce fault list` shows them");
  command.answer_in_force({{"removed", removed}});
}

}  // namespace uroce::emulator
