#include "emulator/faults/faults.hpp"

namespace uroce::emulator {
namespace {

bool is_within(const FaultRule& rule, const Faults::Scope& scope) {
  return (!scope.uid || rule.uid == scope.uid) && (scope.run == 0 || rule.run == scope.run);
}

}  // namespace

FaultRules Faults::add(const std::vector<FaultSpec>& specs, const Scope& scope) {
  const auto own = static_cast<size_t>(
      std::ranges::count(rules_, scope.uid, [](auto& rule) { return rule->uid; }));
  if (own + specs.size() > limits::faults) {
    throw std::runtime_error("a user may have " + std::to_string(limits::faults) +
                             " faults; `uroce fault clear` removes some");
  }
  if ((scope.uid || scope.run != 0) &&
      std::ranges::count(specs, FaultAction::port_down, &FaultSpec::action) != 0) {
    throw std::runtime_error(
        "port-down touches everyone's traffic, so only `uroce fault add` by the daemon's user or "
        "root may set it");
  }
  FaultRules added;
  for (const FaultSpec& spec : specs) {
    const auto rule = added.emplace_back(new FaultRule{spec, ++latest_id_, scope.uid, scope.run});
    rules_.push_back(rule);
    if (spec.lifetime != Duration::max()) {
      expiries_.try_emplace(rule->id, loop_)
          .first->second.after(spec.lifetime, [this, id = rule->id] { remove({}, id); });
    }
    if (!spec.waits_for_a_frame()) fail_qp_now(rule);
  }
  publish();
  return added;
}

// Given nothing but a QP, the fault does not wait for a frame.
void Faults::fail_qp_now(const std::shared_ptr<FaultRule>& rule) {
  lcores_.post_to_all([rule](Lcore& lcore, unsigned) {
    transport::Endpoint* endpoint = lcore.engine().find(*rule->spec.qpn);
    if (endpoint == nullptr || !rule->covers(endpoint->qp.owner)) return;
    if (rule->applies()) lcore.fail_qp(*endpoint, rule->note(), std::nullopt);
  });
}

size_t Faults::remove(const Scope& scope, std::optional<uint32_t> id) {
  const size_t removed = std::erase_if(rules_, [&](const auto& rule) {
    const bool goes = is_within(*rule, scope) && id.value_or(rule->id) == rule->id;
    if (goes) expiries_.erase(rule->id);
    return goes;
  });
  if (removed != 0) publish();
  return removed;
}

FaultRules Faults::list(const Scope& scope) const {
  FaultRules visible = rules_;
  std::erase_if(visible, [&](const auto& rule) { return !is_within(*rule, scope); });
  return visible;
}

void Faults::publish() {
  interface_.hold_down(std::ranges::any_of(
      rules_, [](auto& rule) { return rule->spec.action == FaultAction::port_down; }));
  lcores_.post_to_all([rules = rules_](Lcore& lcore, unsigned) { lcore.set_faults(rules); });
}

bool Faults::fails_allocation(const Owner& owner, std::string_view object) {
  const auto rule = std::ranges::find_if(rules_, [&](const auto& candidate) {
    const FaultSpec& spec = candidate->spec;
    return !spec.acts_on_frames() && candidate->covers(owner) &&
           (spec.object.empty() || spec.object == object) && candidate->applies();
  });
  if (rule == rules_.end()) return false;
  journal_.report({.refusal = (*rule)->note(), .answer = Answer::error_code, .owner = owner});
  return true;
}

}  // namespace uroce::emulator
