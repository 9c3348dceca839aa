// The findings: all are counted, and the first of each kind are kept as sentences.
#pragma once

#include <algorithm>
#include <set>

#include "explain/flow.hpp"

namespace uroce::explain {

struct PossibleCause {
  Reason reason;
  const char* text;
};

struct Finding {
  Reason reason{};
  Event event{};
  Ip source{};
  Ip destination{};
  bool has_bth = true;
  Flow* flow = nullptr;
  std::string message{};
  std::string fix{};
  std::optional<Event> request{};  // For a NAK, what drew it.
  std::vector<PossibleCause> causes{};
  std::string remark{};  // More from the capture, or what it cannot tell.
};

class Findings {
 public:
  // `limit` is for one reason on one flow.
  Findings(unsigned limit, bool for_page) : limit_(limit), for_page_(for_page) {}

  // Returns the finding, to add to, or null if it is only counted, or does not hold.
  Finding* add(const Refusal& refusal, const Event& event, Flow* flow);
  // The capture hides packets between these hosts, so from now on it proves none to be missing.
  void excuse_absences(const Ip& one, const Ip& other) { excused_.insert(std::minmax(one, other)); }
  void name_request(Finding& finding, const Event& request) const;
  void sort();

  const std::deque<Finding>& shown() const { return shown_; }
  const std::map<Reason, uint64_t>& counts() const { return counts_; }
  uint64_t total() const { return total_; }

 private:
  uint64_t limit_;
  bool for_page_;
  std::deque<Finding> shown_;
  std::map<Reason, uint64_t> counts_;
  std::map<Reason, uint64_t> flowless_counts_;
  std::map<Reason, uint64_t> shown_counts_;
  std::set<std::pair<Ip, Ip>> excused_;
  uint64_t total_ = 0;
};

}  // namespace uroce::explain
