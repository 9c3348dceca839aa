// The scripted faults of one seed, and what each may cause. They act until the weather calms.
#pragma once

#include "tests/sim/scenario.hpp"

namespace uroce::sim {

class Script {
 public:
  // Chooses the rules that `scenario.faults` calls for, and sets them on its machines.
  Script(Scenario& scenario, Random& random);

  const nic::FaultRules& rules() const { return rules_; }
  // Adds to each link, and to `cm_harm`, what the rules have done since the last call.
  void charge(uint64_t& cm_harm);
  // How often the rules with this action, and with this direction if one is given, have applied.
  uint64_t applied(nic::FaultAction action, std::optional<nic::Direction> direction = {}) const;

 private:
  struct Account {
    std::vector<Link*> links;  // Those whose frames the rule matches.
    bool matches_cm = false;
    uint64_t charged = 0;
  };

  void add(nic::FaultAction action, Scenario& scenario, Random& random);

  nic::FaultRules rules_;
  std::vector<Account> accounts_;  // One for each rule.
};

}  // namespace uroce::sim
