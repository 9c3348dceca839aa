#include "emulator/faults/faults.hpp"

namespace uroce::emulator {
namespace {

bool is_within(const nic::FaultRule& rule, const Faults::Scope& scope) {
  return (!scope.uid || rule.uid == scope.uid) && (scope.run == 0 || rule.run == scope.run) &&
         (!scope.device || rule.spec.device == scope.device);
}

}  // namespace

nic::FaultRules Faults::add(const std::vector<nic::FaultSpec>& specs, const Scope& scope) {
  const auto own = static_cast<size_t>(
      std::ranges::count(rules_, scope.uid, [](auto& rule) { return rule->uid; }));
  if (own + specs.size() > limits::faults) {
    throw std::runtime_error("a user may have " + std::to_string(limits::faults) +
                             " faults; `uroce fault clear` removes some");
  }
  if ((scope.uid || scope.run != 0) &&
      std::ranges::count(specs, nic::FaultAction::port_down, &nic::FaultSpec::action) != 0) {
    throw std::runtime_error(
        "port-down touches everyone's traffic, so only `uroce fault add` by the daemon's user or "
        "root may set it");
  }
  nic::FaultRules added;
  for (const nic::FaultSpec& spec : specs) {
    const auto rule =
        added.emplace_back(new nic::FaultRule{spec, ++latest_id_, scope.uid, scope.run});
    if (rule->spec.peer) find_addresses(*rule->spec.peer);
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

// The first device on the switch has whichever of the host's addresses no other has, so there only
// the MAC tells. Behind a router, only the IP address does.
void Faults::find_addresses(nic::FaultPeer& peer) const {
  for (NicHost* host : hosts_) {
    if (host->number() != peer.device) continue;
    const nic::PortState& port = host->state();
    peer.macs = {port.mac, port.kernel_mac};
    if (host->is_on_switch()) return;
    for (const nic::PortAddress& address : port.gids) {
      if (!address.is_free()) peer.ips.push_back(address.cidr.ip);
    }
  }
}

// Given nothing but a QP, the fault does not wait for a frame.
void Faults::fail_qp_now(const std::shared_ptr<nic::FaultRule>& rule) {
  for (NicHost* host : hosts_) {
    if (!rule->spec.is_for(host->number())) continue;
    host->on_all_lcores([rule, device = host->number()](transport::Engine& engine, unsigned) {
      transport::Endpoint* endpoint = engine.find(*rule->spec.qpn);
      if (endpoint != nullptr && rule->covers(device, endpoint->qp.owner) && rule->applies())
        nic::fail_qp(engine, *endpoint, rule->note(), std::nullopt);
    });
  }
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

nic::FaultRules Faults::list(const Scope& scope) const {
  nic::FaultRules visible = rules_;
  std::erase_if(visible, [&](const auto& rule) { return !is_within(*rule, scope); });
  return visible;
}

void Faults::attach(NicHost& host) {
  hosts_.push_back(&host);
  set_link(host);
}

void Faults::set_link(NicHost& host) const {
  host.interface().hold_down(std::ranges::any_of(rules_, [&](const auto& rule) {
    return rule->spec.action == nic::FaultAction::port_down && rule->spec.is_for(host.number());
  }));
}

void Faults::publish() {
  for (NicHost* host : hosts_) set_link(*host);
  lcores_.agents_worker().faults.set(rules_);
  lcores_.post_to_all(
      [rules = rules_](Lcore& lcore, unsigned) { lcore.worker().faults.set(rules); });
}

bool Faults::fails_allocation(NicHost& host, const Owner& owner, std::string_view object) {
  const auto rule = std::ranges::find_if(rules_, [&](const auto& candidate) {
    const nic::FaultSpec& spec = candidate->spec;
    return !spec.acts_on_frames() && candidate->covers(host.number(), owner) &&
           (spec.object.empty() || spec.object == object) && candidate->applies();
  });
  if (rule == rules_.end()) return false;
  host.report({.refusal = (*rule)->note(), .answer = Answer::error_code, .owner = owner});
  return true;
}

}  // namespace uroce::emulator
