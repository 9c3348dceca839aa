// Counts every incident of a pipeline, and passes on as many as the agent's thread can use.
#pragma once

#include <array>

#include "nic/backplane.hpp"
#include "nic/worker.hpp"

namespace uroce::nic {

using ReasonCounts = std::array<uint64_t, reason_count>;

class Reporter {
 public:
  // `now` is kept up to date by its owner.
  Reporter(Mailbox& mailbox, Worker& worker, const Time& now)
      : mailbox_(mailbox), worker_(worker), now_(now) {}

  const ReasonCounts& counts() const { return counts_; }
  void count(Reason reason) { ++counts_[static_cast<size_t>(reason)]; }
  [[gnu::cold]] void report(const Incident& incident);
  [[gnu::cold]] void report_full(const char* queue, const Owner& owner = {});

  // While it is set, it gets each incident too.
  std::function<void(const Incident&)> witness;

 private:
  Mailbox& mailbox_;
  Worker& worker_;
  const Time& now_;
  ReasonCounts counts_{};
  std::array<uint32_t, reason_count> passed_{};
  Time period_start_{};
};

}  // namespace uroce::nic
