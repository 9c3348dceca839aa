#include "explain/findings.hpp"

#include <algorithm>

#include "explain/input/infiniband.hpp"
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
         reason == Reason::response_unexpected || reason == Reason::request_unanswered ||
         reason == Reason::ack_psn_wrong || reason == Reason::ack_past_gap ||
         reason == Reason::msn_wrong || reason == Reason::nak_unfounded ||
         reason == Reason::nak_psn_wrong || reason == Reason::nak_repeated ||
         reason == Reason::nak_ignored || reason == Reason::response_qpn_wrong;
}

bool shows_trouble(Reason reason) {
  return reason == Reason::psn_gap || reason == Reason::psn_late ||
         reason == Reason::sequence_nak || reason == Reason::cm_resent ||
         reason == Reason::icrc_mismatch;
}

Timeline& timeline_of(Flow& flow) {
  if (!flow.timeline) flow.timeline = std::make_unique<Timeline>();
  return *flow.timeline;
}

}  // namespace

Finding* Findings::add(const Refusal& refusal, const Event& event, Flow* flow) {
  constexpr uint64_t flows_shown = 20;
  const Reason reason = refusal.reason;
  if (flow != nullptr && flow->direction->hides_packets && rests_on_absence(reason)) return nullptr;
  if (flow != nullptr && shows_trouble(reason)) ++flow->direction->troubles;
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
  finding.source = address_text(flow->source());
  finding.destination = address_text(flow->destination());
  if (for_page_) {
    timeline_of(*flow).pin(event);
    timeline_of(*flow).keep_surroundings();
    if (flow->peer != nullptr) timeline_of(*flow->peer).keep_surroundings();
  }
  return &finding;
}

Finding* Findings::accuse(Rule rule, const Refusal& refusal, const Event& event, Flow& flow) {
  Finding* finding = add(refusal, event, &flow);
  if (finding != nullptr) finding->rule = rule;
  return finding;
}

void Findings::doubt(Doubt doubt, FrameNumber frame, uint64_t count) {
  DoubtCount& so_far = doubts_[doubt];
  so_far.first = so_far.count == 0 ? frame : std::min(so_far.first, frame);
  so_far.count += count;
}

void Findings::name_request(Finding& finding, const Event& request) const {
  finding.request = request;
  if (for_page_) timeline_of(*finding.flow->peer).pin(request);
}

void Findings::sort() {
  std::ranges::stable_sort(shown_, {}, [](const Finding& finding) { return finding.event.frame; });
}

}  // namespace uroce::explain
