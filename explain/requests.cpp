// Follows the PSNs of a flow's requests, and puts its messages together.
#include <fmt/format.h>

#include <algorithm>

#include "explain/analysis.hpp"

namespace uroce::explain {
namespace {

using wire::Operation;

constexpr Position far = far_psns;

bool is_reliable(const Frame& frame) {
  return (frame.opcode & wire::op::service_mask) == wire::op::rc;
}

uint64_t psn_at(Position position) { return position & mask24; }

void set_span(Request& request, uint32_t mtu) {
  if (request.operation() != Operation::read) return;
  const Event& read = request.event;
  request.span = read.has_headers ? read_span(read.bytes, mtu != 0 ? mtu : least_mtu) : far;
  request.span_is_guess = !read.has_headers || (mtu == 0 && request.span > 1);
}

// A Read's PSNs depend on the MTU. Where that is unknown, the next request shows where they end.
void settle_read(Stream& stream, Position next, uint32_t mtu) {
  if (stream.requests.empty() || !stream.requests.back().span_is_guess) return;
  Request& read = stream.requests.back();
  const bool was_latest = stream.cursor == read.end();
  set_span(read, mtu);
  if (read.span_is_guess && next >= read.position + read_span(read.event.bytes, limits::mtu)) {
    read.span = std::min(read.span, next - read.position);
    read.span_is_guess = false;
  }
  if (was_latest) stream.cursor = read.end();
}

// Keeps what a NAK may yet name, within bounds.
void forget_old(Stream& stream) {
  constexpr size_t kept_answered = 32;
  constexpr size_t kept_at_most = 2048;
  auto& requests = stream.requests;
  while (requests.size() > kept_at_most ||
         (requests.size() > kept_answered && requests.front().end() <= stream.answered)) {
    stream.counted_from = std::max(stream.counted_from, requests.front().end());
    requests.pop_front();
  }
}

void count_message(Totals& totals, const Frame& frame) {
  totals.bytes += frame.payload.size();
  if (!frame.info().is_last()) return;
  const Operation operation = frame.info().operation;
  totals.sends += operation == Operation::send ? 1 : 0;
  totals.writes += operation == Operation::write ? 1 : 0;
  totals.reads += operation == Operation::read ? 1 : 0;
  totals.atomics += transport::is_atomic(operation) ? 1 : 0;
}

// A Read may be asked for again from any of its PSNs, and in part.
bool is_same_request(const Request& earlier, const Frame& frame, const Event& event) {
  const Event& first = earlier.event;
  if (first.opcode != event.opcode) return false;
  if (!first.has_headers || !event.has_headers) return true;
  if (earlier.operation() == Operation::read)
    return first.psn != event.psn || first.address == event.address;
  return first.address == event.address && first.rkey == event.rkey && first.bytes == event.bytes &&
         earlier.operand == frame.operand;
}

// A later response has come, so the requester knows that one of this request's is missing.
bool is_overtaken(const Stream& stream, const Event& request) {
  if (!transport::needs_response(wire::info(request.opcode).operation)) return false;
  const Position position = stream.locate(request.psn);
  return position + 1 < stream.answered ||
         (stream.owes_resend && position < stream.locate(stream.latest_nak->psn));
}

// Empty for a Read that is asked for again as a whole, and for any other request.
std::string part_asked_for(const Request& earlier, const Event& again) {
  const Event& whole = earlier.event;
  if (earlier.operation() != Operation::read || !whole.has_headers || !again.has_headers ||
      again.bytes >= whole.bytes) {
    return "";
  }
  return fmt::format(" It asks for {} of that Read's {} bytes.", again.bytes, whole.bytes);
}

}  // namespace

void Analysis::take_request(Flow& flow, const Frame& frame, Event& event) {
  if (!flow.stream) start_stream(flow, frame);
  Stream& stream = *flow.stream;
  const Position position = stream.locate(frame.psn);
  if (frame.is_damaged() && position != stream.cursor && !stream.requests.empty()) return;
  settle_read(stream, position, flow.mtu);

  if (Request* earlier = stream.find(position)) return take_repeat(flow, frame, event, *earlier);
  const Refusal misplaced{Reason::psn_gap, psn_at(stream.cursor), frame.psn.value()};
  const bool is_empty = stream.requests.empty();
  const Position oldest = is_empty ? stream.cursor : stream.requests.front().position;
  const bool fills_gap = !is_empty && position < stream.requests.back().position;
  if (position == stream.cursor || frame.is_damaged()) {
    stream.resending = stream.resending && fills_gap;
  } else if (position > stream.cursor + far || position < oldest - (is_empty ? 0 : far)) {
    findings_.add({Reason::psn_jump, misplaced.expected, misplaced.actual}, event, &flow);
    report_unanswered(flow, event.time);
    stream = {.cursor = position, .answered = position};
  } else if (position < stream.counted_from) {
    // A Read or an atomic may be asked for again long after later requests were answered.
    if (position < stream.cursor || !stream.resending) report_resend(flow, event, nullptr);
  } else if (position > stream.cursor && !(fills_gap && stream.is_asked_for(frame.psn))) {
    stream.resending = false;
    if (position != stream.counted_from && stream.find(position - 1) == nullptr) {
      const auto next = stream.after(position);
      const Position from = next == stream.requests.begin()
                                ? std::max(stream.cursor, stream.counted_from)
                                : std::prev(next)->end();
      Finding* finding = findings_.add({Reason::psn_gap, psn_at(from), misplaced.actual,
                                        static_cast<uint64_t>(position - from), "requests"},
                                       event, &flow);
      if (finding != nullptr)
        finding->remark =
            "The gap alone cannot tell a loss on the way from a frame that the capture missed.";
    }
  } else if (position < oldest || stream.owes_resend) {
    // Older than what is remembered, or lost before the point of capture and then asked for.
    report_resend(flow, event, nullptr);
  } else {
    findings_.add({Reason::psn_late, psn_at(stream.cursor - 1), misplaced.actual}, event, &flow);
  }
  if (stream.is_asked_for(frame.psn)) stream.owes_resend = false;
  event.resent = stream.resending;
  take_new_request(flow, frame, event, position);
}

void Analysis::start_stream(Flow& flow, const Frame& frame) {
  const Position first = flow.first_psn.value_or(frame.psn).value();
  flow.stream = std::make_unique<Stream>(Stream{.cursor = first, .answered = first});
  if (flow.first_psn) flow.stream->message_next = first;
  if (flow.peer == nullptr && is_reliable(frame))
    flows_.direction(flow.source, flow.destination).unpaired.push_back(&flow);
}

void Analysis::take_new_request(Flow& flow, const Frame& frame, const Event& event,
                                Position position) {
  Stream& stream = *flow.stream;
  Request request{
      .event = event,
      .position = position,
      .operand = frame.operand,
      .first_frame = event.frame,
      .first_time = event.time,
      .silent_since = event.time,
      .wants_answer = is_reliable(frame) &&
                      (frame.ack_request || transport::needs_response(frame.info().operation))};
  request.follows_seen = stream.message_next == position;
  if (frame.is_damaged()) {
    stream.message_next.reset();
  } else if (const Objection fault = check_request(flow, frame, position)) {
    findings_.add(*fault, event, &flow);
    request.fault = fault->reason;
  }
  if (frame.wrong_icrc && !request.fault) request.fault = frame.wrong_icrc->reason;
  set_span(request, flow.mtu);
  const auto next = stream.after(position);
  if (next != stream.requests.end() && request.end() > next->position) {
    request.span = next->position - position;
    request.span_is_guess = false;
  }

  if (position >= stream.counted_from) count_message(flow.totals, frame);
  flow.totals.retransmitted += event.resent ? 1 : 0;
  plot(event.resent ? flow.timeline.resent : flow.timeline.sent, event, position);
  stream.cursor = request.end();
  stream.requests.insert(next, request);
  forget_old(stream);
}

void Analysis::take_repeat(Flow& flow, const Frame& frame, Event& event, Request& earlier) {
  Stream& stream = *flow.stream;
  const Position position = stream.locate(frame.psn);
  const bool spoiled = earlier.fault == Reason::icrc_mismatch;
  if (!spoiled && !is_same_request(earlier, frame, event)) {
    if (!earlier.is_held_up() || earlier.end() <= stream.answered) {
      Finding* finding =
          findings_.add({.reason = Reason::psn_reused, .actual = frame.psn.value()}, event, &flow);
      if (finding != nullptr)
        finding->remark = fmt::format("That was frame {}: {}.", earlier.event.frame.text(),
                                      earlier.event.description());
    }
    stream.requests.erase(std::prev(stream.after(position)));
    stream.resending = false;
    return take_new_request(flow, frame, event, position);
  }

  // A selective repair skips to the last packet in flight, and that belongs to the same finding.
  const bool skips_to_nak = position > stream.cursor && stream.is_asked_for(frame.psn);
  if (position < stream.cursor || !stream.resending || skips_to_nak)
    report_resend(flow, event, &earlier);
  if (stream.is_asked_for(frame.psn)) stream.owes_resend = false;
  event.resent = true;
  ++flow.totals.retransmitted;
  plot(flow.timeline.resent, event, position);
  ++earlier.tries;
  if (earlier.silent_tries++ == 0) earlier.silent_since = event.time;
  earlier.wants_answer = earlier.wants_answer || (frame.ack_request && is_reliable(frame));
  if (position == earlier.position && event.bytes >= earlier.event.bytes) earlier.event = event;
  if (!frame.wrong_icrc && earlier.fault && describe(*earlier.fault).answer == Answer::drop)
    earlier.fault.reset();
  stream.cursor = earlier.end();
}

void Analysis::report_resend(Flow& flow, Event& event, const Request* earlier) {
  Stream& stream = *flow.stream;
  const bool overtaken = is_overtaken(stream, event);
  const bool answers_nak = !overtaken && std::exchange(stream.owes_resend, false);
  const Event* const nak = answers_nak ? &*stream.latest_nak : nullptr;
  stream.resending = event.resent = true;
  const char* after = "a timeout or a shorter silence, or a NAK that the capture does not show";
  if (overtaken) {
    after = "a later response: its own was lost or late, or the frame was duplicated";
  } else if (nak != nullptr) {
    const bool is_rnr = (nak->syndrome & wire::syndrome::kind_mask) == wire::syndrome::rnr;
    after = is_rnr ? "an RNR NAK" : "a NAK";
  } else if (earlier != nullptr && earlier->end() <= stream.answered) {
    after = "its answer: that was lost or late, or the frame was duplicated";
  }
  Finding* finding = findings_.add({.reason = Reason::retransmitted, .field = after}, event, &flow);
  if (finding == nullptr) return;
  if (earlier != nullptr) {
    finding->remark =
        fmt::format("First sent in frame {}, {:.3f} ms before.", earlier->first_frame.text(),
                    static_cast<double>(event.time - earlier->first_time) / 1e6);
    finding->remark += part_asked_for(*earlier, event);
  }
  if (nak != nullptr)
    finding->remark += fmt::format("{}The NAK is frame {}.", earlier ? " " : "", nak->frame.text());
}

// The responder's own checks. Those on the message apply only if it was seen from its start.
Objection Analysis::check_request(Flow& flow, const Frame& frame, Position position) {
  Stream& stream = *flow.stream;
  const wire::OpcodeInfo& info = frame.info();
  const bool in_step = std::exchange(stream.message_next, std::nullopt) == position;
  if (!in_step) stream.message = {};
  const bool is_known = (in_step || info.is_first()) && frame.has_headers;

  Objection fault;
  if (is_known) fault = transport::check_opcode_sequence(frame, stream.message);
  if (!fault) fault = check_size(flow, frame);
  if (!fault && is_known) fault = transport::check_length(frame, stream.message);
  if (!fault && frame.has_headers && transport::is_atomic(info.operation))
    fault = transport::check_alignment(frame);
  if (fault) return fault;

  if (info.is_last()) {
    stream.message = {};
  } else if (!is_known) {
    return std::nullopt;
  } else {
    if (info.is_first()) stream.message = {.operation = info.operation, .length = frame.length};
    stream.message.received += static_cast<uint32_t>(frame.payload.size());
  }
  stream.message_next = position + 1;
  return std::nullopt;
}

void Analysis::report_unanswered(Flow& flow, Nanoseconds end) {
  if (!flow.stream) return;
  const Stream& stream = *flow.stream;
  const auto open = std::ranges::find_if(stream.requests, [&](const Request& request) {
    const Position needed = request.span_is_guess ? request.position + 1 : request.end();
    return request.wants_answer && !request.is_held_up() && needed > stream.answered;
  });
  if (open == stream.requests.end()) return;
  const Direction& back = flows_.direction(flow.destination, flow.source);
  // A response that fits several flows, or none, may have been this one's.
  if ((flow.peer == nullptr || !flow.peer->qpn) && back.latest_stray > open->first_frame) return;
  // Retries prove silence only for the last thing sent: earlier ones may have been answered unseen.
  if (back.flows == 0 && stream.requests.back().tries == 1) return;
  judge_silence(flow, open->event, "request", open->silent_tries, end - open->silent_since);
}

// Silence is a finding only if an answer would have shown, and had the time to.
void Analysis::judge_silence(Flow& flow, const Event& event, const char* what, uint32_t tries,
                             Nanoseconds waited) {
  constexpr Nanoseconds least_wait = 100'000'000;
  constexpr uint32_t telling_tries = 3;
  const bool sees_answers = flows_.direction(flow.destination, flow.source).flows != 0;
  // Probes follow one another within a few round trips, so even many of them need this time.
  const bool is_overdue = std::max<Nanoseconds>(waited, 0) / 4 >= flow.slowest_answer;
  if (!is_overdue || (tries < telling_tries && !(sees_answers && waited >= least_wait))) {
    open_at_end_ += sees_answers ? 1 : 0;
    return;
  }
  const auto milliseconds = static_cast<uint64_t>(std::max<Nanoseconds>(waited, 0) / 1'000'000);
  Finding* finding =
      findings_.add({Reason::request_unanswered, milliseconds, tries, 0, what}, event, &flow);
  if (finding != nullptr && !sees_answers) {
    finding->remark =
        "The capture has nothing from the peer, but the retries show that the sender was still "
        "waiting.";
  }
}

}  // namespace uroce::explain
