// The findings: all are counted, and the first of each kind are kept as sentences.
#pragma once

#include <deque>

#include "common/rules.hpp"
#include "explain/flow.hpp"

namespace uroce::explain {

struct PossibleCause {
  Reason reason;
  const char* text;
};

struct Finding {
  Reason reason{};
  Event event{};
  std::string source{};
  std::string destination{};
  bool has_packet = true;  // `event` describes one.
  Flow* flow = nullptr;
  std::string message{};
  std::string fix{};
  std::optional<Rule> rule{};      // The one that the frame's sender has broken.
  std::optional<Event> request{};  // For a response, what drew it.
  std::vector<PossibleCause> causes{};
  std::string remark{};  // More from the capture, or what it cannot tell.
};

// What may be a broken rule, but has an innocent cause too at the point of capture.
enum class Doubt : uint8_t {
  ack_of_unseen,
  ack_of_damaged,
  ack_for_response,
  response_unseen,
  resumed_in_middle,
  own_qpn,
  nak_again,
  rnr_resend_early,
  nak_unheeded,
};

struct DoubtCount {
  uint64_t count = 0;
  FrameNumber first{};
};

class Findings {
 public:
  // `limit` is for one reason on one flow.
  Findings(unsigned limit, bool for_page) : limit_(limit), for_page_(for_page) {}

  // These return the finding, to add to, or null if it is only counted, or does not hold.
  Finding* add(const Refusal& refusal, const Event& event, Flow* flow);
  Finding* accuse(Rule rule, const Refusal& refusal, const Event& event, Flow& flow);
  void doubt(Doubt doubt, FrameNumber frame, uint64_t count = 1);
  void name_request(Finding& finding, const Event& request) const;
  void sort();

  const std::deque<Finding>& shown() const { return shown_; }
  const std::map<Reason, uint64_t>& counts() const { return counts_; }
  const std::map<Doubt, DoubtCount>& doubts() const { return doubts_; }
  uint64_t total() const { return total_; }

 private:
  uint64_t limit_;
  bool for_page_;
  std::deque<Finding> shown_;
  std::map<Reason, uint64_t> counts_;
  std::map<Reason, uint64_t> flowless_counts_;
  std::map<Reason, uint64_t> shown_counts_;
  std::map<Doubt, DoubtCount> doubts_;
  uint64_t total_ = 0;
};

}  // namespace uroce::explain
