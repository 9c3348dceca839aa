#include "explain/judge/requester.hpp"

#include <fmt/format.h>

#include "qp/attributes.hpp"

namespace uroce::explain {
namespace {

Nanoseconds wait_asked_by(const Event& rnr_nak) {
  return qp::rnr_delay(rnr_nak.syndrome & wire::syndrome::value_mask).count();
}

// Of the latest 32.
Nanoseconds longest_pause_among(const Stream::Requests& requests) {
  Nanoseconds longest = 0;
  for (size_t i = std::max<size_t>(requests.size(), 32) - 31; i < requests.size(); ++i)
    longest = std::max(longest, requests[i].first_time - requests[i - 1].first_time);
  return longest;
}

}  // namespace

void RequesterJudge::on_response(const Frame& frame, const Event& event) {
  if (!frame.has_headers) return;
  const Position position = stream_.locate(frame.psn);
  const uint8_t kind = frame.syndrome & wire::syndrome::kind_mask;
  // The responder has gone on, so it has had that PSN.
  const Position expected = position + (kind == 0 ? 1 : 0);
  if (rnr_ && expected > rnr_->position) rnr_.reset();
  if (gap_ && expected > gap_->position) gap_.reset();
  if (position < stream_.answered || position >= stream_.frontier()) return;
  if (kind == wire::syndrome::rnr && !rnr_) rnr_ = {position, event};
  if (frame.syndrome != wire::syndrome::sequence_error || gap_) return;
  gap_ = {position, event};
  if (!has_filled_gap_) longest_pause_ = longest_pause_among(stream_.requests);
}

void RequesterJudge::on_request(const Request& request, bool is_new) {
  const Event& event = request.event;
  if (rnr_ && request.position == rnr_->position) {
    // A mirror's times are rough, and some files have none.
    const Nanoseconds waited = event.time - rnr_->nak.time;
    const bool is_early = waited > 0 && waited < wait_asked_by(rnr_->nak) * 3 / 4;
    ++(is_early ? early_resends_ : timely_resends_);
    if (is_early && !first_early_) first_early_ = {rnr_->nak, event, request.position};
    rnr_.reset();
  }
  if (!gap_) return;
  if (request.position <= gap_->position) {
    has_filled_gap_ = true;
    gap_.reset();
  } else if (is_new && request.info().is_last()) {
    ++gap_->messages;
    gap_->latest = event;
  }
}

void RequesterJudge::close(Nanoseconds end) {
  judge_rnr_waits();
  judge_open_nak(end);
}

// A few early packets may be copies, or follow a NAK that was lost, if the network does such
// things.
void RequesterJudge::judge_rnr_waits() {
  constexpr uint64_t habit = 6;
  if (!first_early_) return;
  const auto& [nak, resend, position] = *first_early_;
  const bool is_habit = early_resends_ >= habit && early_resends_ > 9 * timely_resends_;
  const bool has_no_excuse = timely_resends_ == 0 && position < stream_.answered &&
                             requester_.direction->troubles_both_ways() == 0;
  if (!is_habit && !has_no_excuse)
    return findings_.doubt(Doubt::rnr_resend_early, resend.frame, early_resends_);
  const Refusal refusal{Reason::rnr_wait_short, static_cast<uint64_t>(wait_asked_by(nak) / 1000),
                        static_cast<uint64_t>((resend.time - nak.time) / 1000)};
  if (Finding* finding = findings_.accuse(Rule::rnr_waited, refusal, resend, requester_)) {
    finding->remark =
        fmt::format("The NAK is frame {}. Of {} waits, {} were too short.", nak.frame.text(),
                    early_resends_ + timely_resends_, early_resends_);
  }
}

// A requester that falls silent may have had the NAK, and no retry left. One that has ever sent a
// packet again knows how to.
void RequesterJudge::judge_open_nak(Nanoseconds end) {
  constexpr uint64_t telling_messages = 3;
  constexpr uint64_t gap_and_nak = 2;
  constexpr Nanoseconds past_usual_timeouts = 1'000'000'000;
  if (!gap_ || gap_->messages == 0) return;
  const Nanoseconds went_on = gap_->latest.time - gap_->nak.time;
  const bool is_still_at_it = went_on / 2 >= requester_.slowest_answer &&
                              went_on > longest_pause_ && end - gap_->latest.time <= went_on &&
                              requester_.direction->troubles_both_ways() <= gap_and_nak;
  if (gap_->messages < telling_messages || has_filled_gap_ || stream_.repeats != 0 ||
      requester_.closed || (!is_still_at_it && went_on < past_usual_timeouts)) {
    return findings_.doubt(Doubt::nak_unheeded, gap_->nak.frame);
  }
  const Refusal refusal{Reason::nak_ignored, gap_->nak.psn.value(), gap_->messages};
  if (Finding* finding = findings_.accuse(Rule::nak_obeyed, refusal, gap_->latest, requester_)) {
    finding->remark = fmt::format(
        "The NAK is frame {}, {:.3f} ms before. This holds unless it was lost after the point of "
        "capture, or was still under way.",
        gap_->nak.frame.text(), static_cast<double>(went_on) / 1e6);
  }
}

}  // namespace uroce::explain
