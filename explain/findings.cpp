#include "explain/findings.hpp"

#include <algorithm>

#include "explain/sentences.hpp"

namespace uroce::explain {
namespace {

// The table's advice is for the user of a uroce device. These fit any NIC.
std::string fix_for(Reason reason, std::string from_table) {
  switch (reason) {
    case Reason::icrc_zero: return "have the sender compute the ICRC: a NIC drops this packet.";
    case Reason::icrc_mismatch:
    case Reason::response_unexpected:
    case Reason::remote_nak: return "";
    case Reason::receiver_not_ready: return "post receives ahead of the sender.";
    case Reason::mtu_mismatch:
      return "use one path MTU on both sides: 256, 512, 1024, 2048 or 4096.";
    default: return from_table;
  }
}

bool rests_on_absence(Reason reason) {
  return reason == Reason::psn_gap || reason == Reason::psn_late || reason == Reason::psn_jump ||
         reason == Reason::response_unexpected || reason == Reason::request_unanswered;
}

}  // namespace

Finding* Findings::add(const Refusal& refusal, const Event& event, Flow* flow) {
  constexpr uint64_t flows_shown = 20;
  const Reason reason = refusal.reason;
  if (flow != nullptr && rests_on_absence(reason) &&
      excused_.contains(std::minmax(flow->source, flow->destination))) {
    return nullptr;
  }
  ++total_;
  ++counts_[reason];
  if (++(flow != nullptr ? flow->findings : flowless_counts_)[reason] > limit_) return nullptr;
  if (++shown_counts_[reason] > limit_ * flows_shown) return nullptr;

  Explanation words = in_words(Incident{refusal}, {});
  Finding& finding = shown_.emplace_back(Finding{.reason = reason,
                                                 .event = event,
                                                 .flow = flow,
                                                 .message = std::move(words.message),
                                                 .fix = fix_for(reason, std::move(words.fix))});
  if (flow == nullptr) return &finding;
  finding.source = flow->source;
  finding.destination = flow->destination;
  if (for_page_) {
    flow->timeline.pin(event);
    flow->timeline.keep_surroundings();
    if (flow->peer != nullptr) flow->peer->timeline.keep_surroundings();
  }
  return &finding;
}

void Findings::name_request(Finding& finding, const Event& request) const {
  finding.request = request;
  if (for_page_) finding.flow->peer->timeline.pin(request);
}

void Findings::sort() {
  std::ranges::stable_sort(shown_, {}, [](const Finding& finding) { return finding.event.frame; });
}

}  // namespace uroce::explain
