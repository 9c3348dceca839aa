// Counts every incident of an lcore, and passes on as many as the control thread can use.
#pragma once

#include <array>

#include "emulator/lcore/mailbox.hpp"

namespace uroce::emulator {

using ReasonCounts = std::array<uint64_t, reason_count>;

class Reporter {
 public:
  explicit Reporter(Mailbox& mailbox) : mailbox_(mailbox) {}

  const ReasonCounts& counts() const { return counts_; }
  void count(Reason reason) { ++counts_[static_cast<size_t>(reason)]; }

  // Each reason has its own allowance, so that a flood of one hides no other, and room is kept
  // for those that fail a QP. Returns true if the incident was queued.
  bool report(const Incident& incident, Time now) {
    constexpr Duration period = std::chrono::milliseconds(100);
    constexpr uint32_t allowance = 256;
    constexpr size_t kept_for_fatal = 1024;

    const Reason reason = incident.refusal.reason;
    counts_[static_cast<size_t>(reason)] += incident.count;
    if (describe(reason).volume == Volume::counted) return false;
    if (now - period_start_ > period) {
      period_start_ = now;
      passed_.fill(0);
    }
    if (!incident.fatal && (++passed_[static_cast<size_t>(reason)] > allowance ||
                            mailbox_.incidents.write_available() <= kept_for_fatal)) {
      return false;
    }
    return mailbox_.incidents.push(incident);
  }

 private:
  Mailbox& mailbox_;
  ReasonCounts counts_{};
  std::array<uint32_t, reason_count> passed_{};
  Time period_start_{};
};

}  // namespace uroce::emulator
