#include "tests/sim/script.hpp"

namespace uroce::sim {
namespace {

using nic::FaultAction;

void charge_link(Link& link, const nic::FaultSpec& spec, uint64_t times) {
  if (spec.action == FaultAction::ecn) return;  // A mark must cost nothing.
  if (spec.action == FaultAction::fail_qp) link.cut = true;
  // UC and UD drop what RC refuses.
  if (spec.action == FaultAction::rnr && link.type == QpType::rc) {
    link.saw_rnr = true;
    return;
  }
  link.harm += times;
  if (link.type != QpType::rc) return;
  if (spec.forced == Reason::fault_nak_invalid)
    link.forced.insert(WcStatus::remote_invalid_request);
  if (spec.forced == Reason::fault_nak_access) link.forced.insert(WcStatus::remote_access);
  if (spec.forced == Reason::fault_nak_operational) link.forced.insert(WcStatus::remote_operation);
}

}  // namespace

Script::Script(Scenario& scenario, Random& random) {
  for (const FaultAction action : scenario.faults) add(action, scenario, random);
  for (rig::Machine& machine : scenario.machines) machine.set_faults(rules_);
}

// Most rules name one QP, so that the model stays exact about the other links.
void Script::add(FaultAction action, Scenario& scenario, Random& random) {
  using enum FaultAction;
  const bool refuses = action == rnr || action == nak;
  const bool needs_qp = refuses || action == fail_qp;
  nic::FaultFields fields{{"action", name(action)},
                          {"probability", random.pick({"1%", "3%", "0.1", "30%"})}};
  Account& account = accounts_.emplace_back();
  if (needs_qp || random.percent(60)) {
    Link& link = scenario.links[random.below(scenario.links.size())];
    fields["qp"] = std::to_string(raw(link.sides[random.below(2)].qp->qpn()));
    account.links = {&link};
    if (random.percent(15)) {
      fields.erase("probability");
      fields["try"] = "1";
    }
  } else if (account.matches_cm = true; random.percent(40)) {
    fields["qp"] = "1";
    fields["probability"] = "30%";
  } else {
    const Node& node = scenario.nodes[random.below(scenario.nodes.size())];
    fields["device"] = std::to_string(node.host.number);
    for (const Side* side : node.sides) {
      if (std::ranges::count(account.links, side->link) == 0) account.links.push_back(side->link);
    }
  }
  // The books of copies and of frames seen must know where these two act.
  const bool one_way = action == duplicate || action == fail_qp;
  if (!refuses && (one_way || random.percent(60))) fields["direction"] = random.pick({"tx", "rx"});
  if (action == nak)
    fields["nak"] = random.pick({"sequence", "sequence", "invalid", "access", "operational"});
  if (action == delay || action == reorder)
    fields["delay"] = std::to_string(scenario.weather.scripted_delay.count() / 1000) + "us";
  if (random.percent(20)) fields["skip"] = std::to_string(random.below(20));
  if (random.percent(20)) fields["count"] = std::to_string(random.between(1, 5));
  rules_.push_back(rig::make_fault(fields, static_cast<uint32_t>(accounts_.size()), random.next()));
}

void Script::charge(uint64_t& cm_harm) {
  for (size_t i = 0; i < rules_.size(); ++i) {
    Account& account = accounts_[i];
    const nic::FaultRule& rule = *rules_[i];
    const uint64_t times = rule.applied - std::exchange(account.charged, rule.applied);
    if (times == 0) continue;
    for (Link* link : account.links) charge_link(*link, rule.spec, times);
    if (account.matches_cm && rule.spec.action != FaultAction::ecn) cm_harm += times;
  }
}

uint64_t Script::applied(FaultAction action, std::optional<nic::Direction> direction) const {
  uint64_t sum = 0;
  for (const auto& rule : rules_) {
    if (rule->spec.action == action && (!direction || rule->spec.direction == direction))
      sum += rule->applied;
  }
  return sum;
}

}  // namespace uroce::sim
