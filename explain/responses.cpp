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

// The responder NAKs the first packet that it gets beyond the PSN that it expects.
Request* first_out_of_sequence(Stream& stream, Position expected) {
  auto next = stream.after(expected);
  if (next == stream.requests.end()) next = stream.after(stream.answered - 1);
  return next == stream.requests.end() || next->position == expected ? nullptr : &*next;
}

std::string whereabouts(const Request* missing) {
  if (missing == nullptr)
    return "That PSN is not among the recent requests: it was lost before the point of capture, or "
           "never sent.";
  if (missing->fault) {
    return fmt::format("That PSN is in frame {}, which has the fault {}.", missing->event.frame,
                       describe(*missing->fault).id);
  }
  return fmt::format(
      "That PSN is in frame {}, so it was lost after the point of capture, or the responder "
      "dropped it.",
      missing->event.frame);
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
    requester.slowest_answer = std::max(requester.slowest_answer, event.time - request->event.time);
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
  if (flow.next_response && order == PsnOrder::ahead && (flow.in_response || !info.is_first())) {
    // Other requests may have taken PSNs since the last Read.
    Psn expected = *flow.next_response;
    if (!flow.in_response) {
      const Request* read = stream != nullptr ? stream->find(stream->locate(frame.psn)) : nullptr;
      expected = read != nullptr ? read->event.psn : frame.psn.previous();
    }
    findings_.add({Reason::psn_gap, expected.value(), frame.psn.value(), frame.psn.since(expected),
                   "Read responses"},
                  event, &flow);
  }
  if (stream != nullptr ? stream->locate(frame.psn) >= stream->answered
                        : order != PsnOrder::duplicate) {
    flow.totals.bytes += frame.payload.size();
  }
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

void Analysis::take_nak(Flow& flow, const Frame& frame, const Event& event, Stream* stream) {
  const bool is_rnr = (frame.syndrome & syndrome::kind_mask) == syndrome::rnr;
  const bool is_sequence = frame.syndrome == syndrome::sequence_error;
  ++(is_rnr ? flow.totals.rnr_naks : flow.totals.naks);

  Request* named = nullptr;
  Request* drew = nullptr;
  if (stream != nullptr) {
    const Position position = stream->locate(frame.psn);
    named = stream->find(position);
    drew = is_sequence ? first_out_of_sequence(*stream, position) : named;
    // A NAK acknowledges all before its PSN, and the responder discards all from there on.
    const Position from = drew != nullptr ? std::min(position, drew->position) : position;
    for (auto later = stream->after(from - 1); later != stream->requests.end(); ++later)
      later->discarded = true;
    if (named != nullptr) named->discarded = named->refused = true;
    if (position <= stream->requests.back().end())
      stream->answered = std::max(stream->answered, position);
    stream->latest_nak = event;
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
      finding->remark = whereabouts(named);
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
