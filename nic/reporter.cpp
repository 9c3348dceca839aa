#include "nic/reporter.hpp"

namespace uroce::nic {

// Each reason has its own allowance, so that a flood of one hides no other, and room is kept for
// those that fail a QP.
[[gnu::noinline]] void Reporter::report(const Incident& incident) {
  constexpr Duration period = std::chrono::milliseconds(100);
  constexpr uint32_t allowance = 256;
  constexpr size_t kept_for_fatal = 1024;

  if (witness) witness(incident);
  const auto reason = static_cast<size_t>(incident.refusal.reason);
  counts_[reason] += incident.count;
  if (describe(incident.refusal.reason).volume == Volume::counted) return;
  if (now_ - period_start_ > period) {
    period_start_ = now_;
    passed_.fill(0);
  }
  if (!incident.fatal &&
      (++passed_[reason] > allowance || mailbox_.incidents.write_available() <= kept_for_fatal)) {
    return;
  }
  worker_.has_news_for_agents |= mailbox_.incidents.push(incident);
}

[[gnu::noinline]] void Reporter::report_full(const char* queue, const Owner& owner) {
  report({.refusal = {.reason = Reason::queue_full, .field = queue}, .owner = owner});
}

}  // namespace uroce::nic
