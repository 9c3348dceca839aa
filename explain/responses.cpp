// Matches ACKs, NAKs and Read responses with the requests that they answer.
#include <fmt/format.h>

#include <algorithm>

#include "explain/analysis.hpp"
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
  if (flow.peer == nullptr) flows_.pair_by_response(flow, frame);
  Stream* const stream = flow.peer != nullptr ? flow.peer->stream.get() : nullptr;
  const Operation operation = frame.info().operation;
  if (frame.is_damaged()) {
    flow.next_response.reset();
  } else if (operation == Operation::read_response) {
    take_read_response(flow, frame, event, stream);
  } else if ((frame.syndrome & syndrome::kind_mask) != 0) {
    return take_nak(flow, frame, event, stream);
  } else {
    ++flow.totals.acks;
    if (const size_t size = frame.payload.size(); size != 0) {
      findings_.add({Reason::length_mismatch, 0, size, 0, "the payload of an acknowledgement"},
                    event, &flow);
    }
  }
  if (stream == nullptr) return;

  const Position position = stream->locate(frame.psn);
  Request* const request = stream->find(position);
  if (request == nullptr && frame.is_damaged()) return;
  if (position >= stream->requests.back().end()) {
    const Position open = std::max<Position>(stream->requests.back().end() - stream->answered, 0);
    Finding* finding = findings_.add({.reason = Reason::response_unexpected,
                                      .expected = static_cast<uint64_t>(stream->answered & mask24),
                                      .actual = frame.psn.value(),
                                      .detail = static_cast<uint64_t>(open)},
                                     event, &flow);
    if (finding != nullptr)
      finding->remark = "Its PSN is wrong, or the capture has missed the request or put it later.";
    return;
  }
  if (request != nullptr && position >= stream->answered) {
    Flow& requester = *flow.peer;
    // The answer to a packet that was kept has waited for the repair.
    const Nanoseconds took = request->is_held_up() ? 0 : event.time - request->event.time;
    requester.slowest_answer = std::max(requester.slowest_answer, took);
    if (frame.has_headers)
      requester.operations_done |= 1U << static_cast<unsigned>(request->operation());
    if (request->span_is_guess && operation == Operation::read_response && frame.info().is_last()) {
      if (stream->cursor == request->end()) stream->cursor = position + 1;
      request->span = position + 1 - request->position;
      request->span_is_guess = false;
    }
  }
  stream->answered = std::max(stream->answered, position + 1);
  plot(flow.peer->timeline.answered, event, position);
}

void Analysis::take_read_response(Flow& flow, const Frame& frame, const Event& event,
                                  Stream* stream) {
  const wire::OpcodeInfo& info = frame.info();
  const auto order =
      flow.next_response ? classify(frame.psn, *flow.next_response) : PsnOrder::expected;
  if (order == PsnOrder::ahead) report_response_gap(flow, frame, event, stream);
  if (flow.responses_seen.add(frame.psn)) flow.totals.bytes += frame.payload.size();
  if (info.is_first()) {
    flow.response_start = frame.psn;
    flow.response_bytes = 0;
  } else if (!flow.next_response || order != PsnOrder::expected || !flow.in_response) {
    flow.response_start.reset();
  }
  flow.response_bytes += frame.payload.size();
  flow.next_response = frame.psn + 1;
  flow.in_response = !info.is_last();

  if (const Objection fault = check_size(flow, frame)) {
    findings_.add(*fault, event, &flow);
    return;
  }
  if (!info.is_last() || !flow.response_start || stream == nullptr) return;
  const Request* read = stream->find(stream->locate(*flow.response_start));
  if (read == nullptr || read->operation() != Operation::read || read->tries != 1 ||
      !read->event.has_headers || read->event.psn != *flow.response_start ||
      read->event.bytes == flow.response_bytes) {
    return;
  }
  Finding* finding =
      findings_.add({Reason::response_invalid, read->event.bytes, flow.response_bytes, 0, "length"},
                    event, &flow);
  if (finding == nullptr) return;
  finding->fix.clear();
  findings_.name_request(*finding, read->event);
}

// `frame` lies past what follows the latest Read response. That is no gap where it begins the
// answer to a part that was asked for again, which rxe does with MIDDLE or LAST, or where an answer
// goes on after such a part.
void Analysis::report_response_gap(Flow& flow, const Frame& frame, const Event& event,
                                   Stream* stream) {
  const SeenPsns& seen = flow.responses_seen;
  uint32_t missing = frame.psn.since(*flow.next_response);
  if (frame.info().is_first()) {
    if (!flow.in_response || seen.has(*flow.next_response)) return;
  } else if (!flow.in_response) {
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
    const std::optional<Event>& before = stream->latest_nak;
    if (before && before->psn == event.psn && before->syndrome == event.syndrome)
      same_nak = before->frame;
    followed_gap = named != nullptr && named->is_held_up() && before && before->psn != event.psn;
    drew = is_sequence ? first_out_of_sequence(*stream, position, same_nak) : named;
    // A NAK acknowledges all before its PSN, and holds up all from there on.
    const Position from = drew != nullptr ? std::min(position, drew->position) : position;
    for (auto later = stream->after(from - 1); later != stream->requests.end(); ++later)
      later->silent_tries = 0;
    if (named != nullptr) named->silent_tries = 0;
    if (position <= stream->requests.back().end())
      stream->answered = std::max(stream->answered, position);
    stream->latest_nak = event;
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
    finding->causes = causes_of(frame.syndrome, drew, flow.peer);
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
  if (event.time - std::exchange(flow.latest_rnr, event.time) > calm) flow.rnr_run = 0;
  if (flow.rnr_run++ == 0) flow.rnr_run_start = event.time;
  if (flow.rnr_run != storm) return;
  const auto milliseconds =
      static_cast<uint64_t>(std::abs(event.time - flow.rnr_run_start)) / 1'000'000;
  findings_.add({Reason::rnr_storm, milliseconds + 1, storm}, event, &flow);
}

}  // namespace uroce::explain
