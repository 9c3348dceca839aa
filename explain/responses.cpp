// Matches ACKs, NAKs and Read responses with the requests that they answer.
#include <fmt/format.h>

#include <algorithm>

#include "explain/analysis.hpp"
#include "explain/causes.hpp"
#include "explain/judge/requester.hpp"
#include "explain/judge/responder.hpp"
#include "qp/attributes.hpp"

namespace uroce::explain {
namespace {

using wire::Operation;
namespace syndrome = wire::syndrome;

const char* nak_name(uint8_t code) {
  switch (code) {
    case syndrome::invalid_request: return "invalid request";
    case syndrome::access_error: return "remote access error";
    case syndrome::operational_error: return "remote operational error";
    default: return "a code that RC does not use";
  }
}

// The responder NAKs the first packet that it gets beyond the PSN that it expects. After a
// selective repair that is the last one in flight, and not the next in order. `since` is
// the frame of an earlier NAK for this PSN, or frame 0.
Request* first_out_of_sequence(Stream& stream, Position expected, FrameNumber since) {
  for (const Request* before : {stream.find(expected - 1), stream.find(expected)}) {
    if (before != nullptr) since = std::max(since, before->event.frame);
  }
  const auto end = stream.requests.end();
  auto next = std::find_if(stream.after(expected), end,
                           [&](const Request& later) { return later.event.frame > since; });
  if (next == end) next = stream.after(expected);
  if (next == end) next = stream.after(stream.answered - 1);
  return next == end || next->position == expected ? nullptr : &*next;
}

std::string whereabouts(const Request* missing, bool followed_gap) {
  if (missing == nullptr)
    return "That PSN is not among the recent requests: it was lost before the point of capture, or "
           "never sent.";
  if (missing->fault) {
    return fmt::format("That PSN is in frame {}, which has the fault {}.",
                       missing->event.frame.text(), describe(*missing->fault).id);
  }
  if (followed_gap) {
    return fmt::format(
        "That PSN is in frame {}, which came after an earlier gap: the responder did not keep it, "
        "or it was lost too.",
        missing->event.frame.text());
  }
  return fmt::format(
      "That PSN is in frame {}, so it was lost after the point of capture, or the responder "
      "dropped it.",
      missing->event.frame.text());
}

}  // namespace

void Analysis::take_response(Flow& flow, const Frame& frame, const Event& event) {
  if (!flow.responses) flow.responses = std::make_unique<Responses>();
  flow.responses->source_port = frame.source_port;
  Stream* const stream = stream_answered_by(flow, frame, event);
  const bool is_read = frame.info().operation == Operation::read_response;
  const bool is_nak = !is_read && (frame.syndrome & syndrome::kind_mask) != 0;
  if (frame.is_damaged()) {
    flow.responses->next.reset();
  } else if (is_read) {
    take_read_response(flow, frame, event, stream);
  } else if (is_nak) {
    take_nak(flow, frame, event, stream);
  } else if (!frame.has_headers) {
    ++leftovers_.cut_answers;
  } else {
    ++flow.totals.acks;
    if (const size_t size = frame.payload.size(); size != 0) {
      findings_.add({Reason::length_mismatch, 0, size, 0, "the payload of an acknowledgement"},
                    event, &flow);
    }
  }
  if (stream == nullptr) return;
  stream->settle_reads(flow.mtu);
  if (!frame.is_damaged()) judge_response(*flow.peer, frame, event);
  if (!is_nak) take_progress(*flow.peer, frame, event);
}

// Null if the capture does not show whose requests the response answers.
Stream* Analysis::stream_answered_by(Flow& flow, const Frame& frame, const Event& event) {
  if (flow.peer == nullptr) flows_.pair_by_response(flow, frame);
  if (flow.peer == nullptr) {
    suspect_address(flow, frame, event);
    return nullptr;
  }
  if (!flow.peer->stream) return nullptr;
  if (frame.has_headers && frame.info().carries(wire::has::aeth) && !frame.is_damaged())
    restart_if_counted_afresh(*flow.peer, frame);
  Stream* const stream = flow.peer->stream.get();
  // A responder that has not begun again with the requester answers from where it was.
  const Stream* const former = flow.peer->former.get();
  if (former != nullptr && stream->find(stream->locate(frame.psn)) == nullptr) {
    const Position position = former->locate(frame.psn);
    if (position >= former->first && position <= former->frontier()) return nullptr;
  }
  stream->settle_reads(flow.mtu);
  return stream;
}

void Analysis::judge_response(Flow& requester, const Frame& frame, const Event& event) {
  Stream& stream = *requester.stream;
  const bool has_msn = frame.has_headers && frame.info().carries(wire::has::aeth);
  if (requester.former && has_msn) {
    // It has taken the request for a duplicate.
    if (requester.former->latest_msn == frame.msn && frame.msn > 1) return;
    if (stream.find(stream.locate(frame.psn)) != nullptr)
      close(std::exchange(requester.former, {}).get(), frame.time);
  }
  if (!stream.responder)
    stream.responder = std::make_unique<ResponderJudge>(requester, stream, findings_);
  if (!stream.requester && (frame.syndrome & syndrome::kind_mask) != 0)
    stream.requester = std::make_unique<RequesterJudge>(requester, stream, findings_);
  stream.responder->on_response(frame, event);
  if (stream.requester) stream.requester->on_response(frame, event);
  if (has_msn) stream.latest_msn = frame.msn;
}

void Analysis::take_progress(Flow& requester, const Frame& frame, const Event& event) {
  Stream& stream = *requester.stream;
  const Position position = stream.locate(frame.psn);
  Request* const request = stream.find(position);
  if (position >= stream.frontier() || (request == nullptr && frame.is_damaged())) return;
  if (request != nullptr && position >= stream.answered) {
    // The answer to a packet that was kept has waited for the repair.
    const Nanoseconds took = request->is_held_up() ? 0 : event.time - request->event.time;
    requester.slowest_answer = std::max(requester.slowest_answer, took);
    if (frame.has_headers) {
      stream.operations_done |= 1U << static_cast<unsigned>(request->operation());
      stream.has_taken_immediate |= request->info().carries(wire::has::immediate);
    }
    const wire::OpcodeInfo& info = frame.info();
    if (request->span_is_guess && !request->is_split && !frame.is_damaged() &&
        info.operation == Operation::read_response && info.is_last()) {
      stream.set_span(*request, position + 1 - request->position);
      request->span_is_guess = false;
    }
  }
  stream.answered = std::max(stream.answered, position + 1);
  plot(requester, &Timeline::answered, event, position);
}

void Analysis::take_read_response(Flow& flow, const Frame& frame, const Event& event,
                                  Stream* stream) {
  Responses& responses = *flow.responses;
  if (responses.next && classify(frame.psn, *responses.next) == PsnOrder::ahead)
    report_response_gap(flow, frame, event, stream);
  if (responses.seen.add(frame.psn)) flow.totals.bytes += frame.payload.size();
  responses.next = frame.psn + 1;
  responses.is_in_read = !frame.info().is_last();
  if (const Objection fault = check_size(flow, frame))
    findings_.accuse(Rule::read_answered, *fault, event, flow);
}

// `frame` lies past what follows the latest Read response. That is no gap where it begins the
// answer to a part that was asked for again, which rxe does with MIDDLE or LAST, or where an answer
// goes on after such a part.
void Analysis::report_response_gap(Flow& flow, const Frame& frame, const Event& event,
                                   Stream* stream) {
  const Responses& responses = *flow.responses;
  const SeenPsns& seen = responses.seen;
  const Psn next = responses.next.value_or(frame.psn);
  uint32_t missing = frame.psn.since(next);
  if (frame.info().is_first()) {
    if (!responses.is_in_read || seen.has(next)) return;
  } else if (!responses.is_in_read) {
    // Other requests may have taken PSNs since the last Read.
    const Request* read = stream != nullptr ? stream->find(stream->locate(frame.psn)) : nullptr;
    missing = read != nullptr ? frame.psn.since(read->event.psn) : 1;
    if (const auto unseen = seen.gap_before(frame.psn)) {
      if (*unseen == 0 && missing != 0) return;
      missing = std::min(missing, *unseen);
    }
  }
  const Psn expected(frame.psn.value() - missing);
  findings_.add({Reason::psn_gap, expected.value(), frame.psn.value(), missing, "Read responses"},
                event, &flow);
}

void Analysis::take_nak(Flow& flow, const Frame& frame, const Event& event, Stream* stream) {
  const bool is_rnr = (frame.syndrome & syndrome::kind_mask) == syndrome::rnr;
  const bool is_sequence = frame.syndrome == syndrome::sequence_error;
  ++(is_rnr ? flow.totals.rnr_naks : flow.totals.naks);

  Request* named = nullptr;
  Request* drew = nullptr;
  FrameNumber same_nak;  // The frame that this one repeats.
  bool followed_gap = false;
  if (stream != nullptr) {
    const Position position = stream->locate(frame.psn);
    named = stream->find(position);
    const std::optional<Stream::Nak>& before = stream->latest_nak;
    if (before && before->psn == event.psn && before->syndrome == event.syndrome)
      same_nak = before->frame;
    followed_gap = named != nullptr && named->is_held_up() && before && before->psn != event.psn;
    drew = is_sequence ? first_out_of_sequence(*stream, position, same_nak) : named;
    // A NAK acknowledges all before its PSN, and holds up all from there on.
    const Position from = drew != nullptr ? std::min(position, drew->position) : position;
    for (auto later = stream->after(from - 1); later != stream->requests.end(); ++later)
      later->silent_tries = 0;
    if (named != nullptr) named->silent_tries = 0;
    if (position <= stream->frontier()) stream->answered = std::max(stream->answered, position);
    stream->latest_nak = {event.frame, event.psn, event.syndrome};
    stream->owes_resend = true;
  }

  Refusal refusal{Reason::remote_nak, 0, frame.syndrome, 0, nak_name(frame.syndrome)};
  if (is_sequence) refusal = {Reason::sequence_nak, frame.psn.value()};
  if (is_rnr) {
    const Duration wait = qp::rnr_delay(frame.syndrome & syndrome::value_mask);
    refusal = {Reason::receiver_not_ready, 0, static_cast<uint64_t>(wait.count() / 1000)};
  }
  if (Finding* finding = findings_.add(refusal, event, &flow)) {
    if (drew != nullptr) findings_.name_request(*finding, drew->event);
    finding->causes = causes_of(frame.syndrome, drew, stream);
    if (is_sequence && stream != nullptr) {
      finding->remark = whereabouts(named, followed_gap);
      if (same_nak.frame != 0)
        finding->remark += fmt::format(" Frame {} was the same NAK.", same_nak.text());
    } else if (drew == nullptr) {
      finding->remark = "The capture does not show which request drew it.";
    } else if (finding->causes.size() > 1) {
      finding->remark = "Only the responder knows which. If it is uroce, `uroce why` tells.";
    }
  }
  if (is_rnr) report_rnr_storm(flow, event);
}

// Once for each run of RNR NAKs. The longest RNR timer is 655 ms.
void Analysis::report_rnr_storm(Flow& flow, const Event& event) {
  constexpr uint32_t storm = 5;
  constexpr Nanoseconds calm = 1'000'000'000;
  Responses& responses = *flow.responses;
  if (event.time - std::exchange(responses.latest_rnr, event.time) > calm) responses.rnr_run = 0;
  if (responses.rnr_run++ == 0) responses.rnr_run_start = event.time;
  if (responses.rnr_run != storm) return;
  const auto milliseconds =
      static_cast<uint64_t>(std::abs(event.time - responses.rnr_run_start)) / 1'000'000;
  findings_.add({Reason::rnr_storm, milliseconds + 1, storm}, event, &flow);
}

}  // namespace uroce::explain
