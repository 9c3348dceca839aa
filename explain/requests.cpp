// Follows the PSNs of a flow's requests, and puts its messages together.
#include <fmt/format.h>

#include <algorithm>

#include "explain/analysis.hpp"
#include "explain/judge/requester.hpp"
#include "explain/judge/responder.hpp"
#include "transport/wire/icrc.hpp"

namespace uroce::explain {
namespace {

using wire::Operation;

constexpr Position far = far_psns;

// Null unless the packet ends a message.
uint64_t* count_of_messages(Totals& totals, const wire::OpcodeInfo& info) {
  if (!info.is_last()) return nullptr;
  if (transport::is_atomic(info.operation)) return &totals.atomics;
  switch (info.operation) {
    case Operation::send: return &totals.sends;
    case Operation::write: return &totals.writes;
    case Operation::read: return &totals.reads;
    case Operation::flush: return &totals.flushes;
    default: return nullptr;
  }
}

void count_message(Totals& totals, const Request& request) {
  if (!request.is_read()) totals.bytes += request.event.bytes;
  if (uint64_t* count = count_of_messages(totals, request.info())) ++*count;
}

void uncount_message(Totals& totals, const Request& request) {
  if (!request.is_read()) totals.bytes -= std::min<uint64_t>(totals.bytes, request.event.bytes);
  if (uint64_t* count = count_of_messages(totals, request.info())) *count -= *count != 0 ? 1 : 0;
}

// A request that is too old to be compared may be a late duplicate. But if it lies before all that
// the responder has answered, is not the one that began the stream, or takes the PSNs of others,
// the QP has begun again.
bool begins_again(Stream& stream, Request request, uint32_t mtu) {
  request.set_span(mtu);
  const auto next = stream.after(request.position);
  if (!request.span_is_guess && next != stream.requests.end() && next->position < request.end())
    return next->position < stream.answered && next->position >= stream.counted_from;
  if (request.position < stream.first) return stream.responder && stream.responder->has_audited();
  return request.position == stream.first && request.position < stream.counted_from &&
         request.fingerprint() != stream.first_fingerprint;
}

// A later response has come, so the requester knows that one of this request's is missing.
bool is_overtaken(const Stream& stream, const Event& request) {
  if (!transport::needs_response(wire::info(request.opcode).operation)) return false;
  const Position position = stream.locate(request.psn);
  return position + 1 < stream.answered ||
         (stream.owes_resend && position < stream.locate(stream.latest_nak->psn));
}

// uroce follows a Flush with a copy that has rxe's ICRC. rxe's own never have MigReq.
bool is_copy_for_rxe(const Frame& frame) {
  return frame.opcode == wire::op::flush && frame.whole && frame.has_mig_req() &&
         wire::is_rxe_flush(frame.ip);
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
  choose_stream(flow, frame);
  Stream& stream = *flow.stream;
  stream.settle_reads(flow.mtu);
  const Request request = Request::of(frame, event, stream.locate(frame.psn));
  if (frame.is_damaged() && !stream.requests.empty() &&
      (request.position != stream.cursor || stream.find(request.position) != nullptr)) {
    return;
  }
  flow.direction->latest_asker = &flow;
  stream.shorten_read_before(request);

  if (Request* earlier = stream.find(request.position)) {
    const char* const difference = earlier->difference(request, flow.mtu);
    if (difference != nullptr || earlier->is_damaged())
      return take_other_request(flow, frame, event, request, *earlier, difference);
    return take_repeat(flow, frame, event, request, *earlier);
  }
  if (frame.is_damaged()) {
    stream.resending = false;
  } else {
    report_place(flow, request, event);
  }
  take_new_request(flow, frame, event, request);
}

void Analysis::choose_stream(Flow& flow, const Frame& frame) {
  if (!flow.stream) {
    const Position first = flow.first_psn.value_or(frame.psn).value();
    flow.stream = std::make_unique<Stream>(first);
    flow.stream->starts_with_qp = flow.first_psn.has_value();
    if (flow.first_psn) flow.stream->message_next = first;
  } else if (flow.former && frame.psn == psn_at(flow.former->cursor) &&
             frame.psn != psn_at(flow.stream->cursor)) {
    // What looked like a new start was a few stray requests.
    close(flow.stream.get(), frame.time);
    flow.stream = std::move(flow.former);
  }
}

void Analysis::restart(Flow& flow, Position position) {
  if (!flow.stream->requests.empty()) {
    close(flow.former.get(), flow.last_time);
    flow.former = std::move(flow.stream);
  }
  flow.stream = std::make_unique<Stream>(position);
  flow.direction->latest_miss = 0;  // The new start is the likelier cause of what seemed one.
}

// Requests that were too old to be compared have drawn an MSN that counts them alone. So they were
// no duplicates: the QP has begun again.
void Analysis::restart_if_counted_afresh(Flow& flow, const Frame& response) {
  Stream& old = *flow.stream;
  const Position position = old.locate(response.psn);
  if (!old.went_back_to || position < *old.went_back_to ||
      position >= std::min(old.cursor, old.counted_from) ||
      *old.went_back_to < old.first_message_end || response.msn >= old.latest_msn.value_or(0)) {
    return;
  }
  const auto begin = old.after(*old.went_back_to - 1);
  // Several Reads may be parts of one.
  const auto ends_message = [&](const Request& request) {
    return request.info().is_last() && (!request.is_read() || &request == &*begin);
  };
  if (old.find(position) == nullptr || begin == old.requests.end() ||
      response.msn > std::count_if(begin, old.after(position), ends_message)) {
    return;
  }
  const Stream::Requests fresh(begin, old.after(old.cursor - 1));
  if (fresh.empty()) return;
  restart(flow, fresh.front().position);
  flow.stream->message = old.message;
  flow.stream->message_next = old.message_next;
  for (Request request : fresh) {
    request.is_ambiguous = false;
    count_message(flow.totals, request);
    flow.stream->insert(request);
  }
}

// For a request whose PSN is not among those that are remembered. It may start a new stream.
void Analysis::report_place(Flow& flow, const Request& request, Event& event) {
  Stream& stream = *flow.stream;
  const Position position = request.position;
  const uint64_t psn = event.psn.value();
  const bool is_empty = stream.requests.empty();
  const Position oldest = is_empty ? stream.cursor : stream.requests.front().position;
  const bool fills_gap = !is_empty && position < stream.requests.back().position;
  if (position > stream.cursor + far || position < std::min(oldest, stream.cursor) - far ||
      (is_empty && position < oldest)) {
    findings_.add({Reason::psn_jump, psn_at(stream.cursor).value(), psn}, event, &flow);
    report_unanswered(flow, event.time);
    return restart(flow, position);
  }
  if (position == stream.cursor) {
    stream.resending = stream.resending && fills_gap;
  } else if (position < stream.counted_from) {
    if (position < stream.cursor) stream.went_back_to = position;
    // A Read or an atomic may be asked for again long after later requests were answered.
    if (position < stream.cursor || !stream.resending) report_resend(flow, event, nullptr);
  } else if (position > stream.cursor && !(fills_gap && stream.is_asked_for(event.psn))) {
    stream.resending = false;
    if (position != stream.counted_from && stream.find(position - 1) == nullptr) {
      const auto next = stream.after(position);
      const Position from = next == stream.requests.begin()
                                ? std::max(stream.cursor, stream.counted_from)
                                : std::max(std::prev(next)->end(), stream.counted_from);
      Finding* finding = findings_.add({Reason::psn_gap, psn_at(from).value(), psn,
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
    findings_.add({Reason::psn_late, psn_at(stream.cursor - 1).value(), psn}, event, &flow);
  }
  if (stream.is_asked_for(event.psn)) stream.owes_resend = false;
  event.resent = stream.resending;
  if (begins_again(stream, request, flow.mtu)) restart(flow, position);
}

void Analysis::take_new_request(Flow& flow, const Frame& frame, const Event& event,
                                Request request) {
  Stream& stream = *flow.stream;
  const Position position = request.position;
  const bool is_forgotten = position < stream.counted_from;
  request.event = event;
  if (!flow.timeline) request.event.headers.reset();
  request.is_ambiguous |= is_forgotten;
  request.follows_seen = stream.message_next == position;
  request.starts_whole = request.follows_seen || stream.find(position - 1) != nullptr;
  if (frame.is_damaged()) {
    stream.message_next.reset();
  } else if (const Objection fault = check_request(flow, frame, position)) {
    findings_.add(*fault, event, &flow);
    request.fault = fault->reason;
  }
  if (frame.wrong_icrc && !request.fault) request.fault = frame.wrong_icrc->reason;
  request.set_span(flow.mtu);
  const auto next = stream.after(position);
  request.is_ambiguous |=
      !request.span_is_guess && next != stream.requests.end() && request.end() > next->position;

  if (!is_forgotten) count_message(flow.totals, request);
  flow.totals.retransmitted += event.resent ? 1 : 0;
  stream.repeats += event.resent ? 1 : 0;
  plot(flow, event.resent ? &Timeline::resent : &Timeline::sent, event, position);
  if (stream.requester) stream.requester->on_request(request, next == stream.requests.end());
  stream.insert(request);
  if (flow.peer == nullptr && (frame.is_reliable() || flow.listed_psn))
    Flows::list_as_unpaired(flow);
}

// `request` takes a PSN of `earlier`, and is not the same, or else that one was damaged.
void Analysis::take_other_request(Flow& flow, const Frame& frame, Event& event, Request request,
                                  Request& earlier, const char* difference) {
  Stream& stream = *flow.stream;
  const bool is_alike = difference != nullptr && std::string_view(difference) == "payload";
  // Where no answer can show, a PSN that carries other bytes is a QP that has begun again.
  const bool shows_answers = frame.is_reliable() && flow.direction->is_seen_back();
  const bool was_answered = earlier.end() <= stream.answered || (is_alike && !shows_answers);
  const bool was_dropped = earlier.fault && describe(*earlier.fault).answer == Answer::drop;
  const bool was_refused = stream.has_failed() && earlier.is_held_up() && !was_answered;

  Finding* finding = nullptr;
  if (earlier.is_damaged()) {
    report_resend(flow, event, &earlier);
    if (stream.is_asked_for(frame.psn)) stream.owes_resend = false;
    uncount_message(flow.totals, earlier);
  } else if (was_refused) {
    // A sender of hand-made packets corrects its request.
  } else if (!was_answered && (is_alike || request.position != earlier.position)) {
    finding = findings_.accuse(Rule::resend_same,
                               {Reason::resend_differs, 0, frame.psn.value(), 0, difference}, event,
                               flow);
  } else if (was_answered || !earlier.is_held_up()) {
    finding =
        findings_.add({.reason = Reason::psn_reused, .actual = frame.psn.value()}, event, &flow);
  }
  if (finding != nullptr) {
    finding->remark = fmt::format("That was frame {}: {}.", earlier.event.frame.text(),
                                  earlier.event.description());
  }

  // With no message before the NAK, the MSN cannot tell a QP that runs on from a new one.
  if (!earlier.is_damaged() && (was_answered || (was_refused && stream.latest_msn == 0U))) {
    restart(flow, request.position);
  } else {
    request.is_ambiguous = was_answered || (!was_dropped && !was_refused);
    if (stream.responder &&
        (earlier.info().is_last() != request.info().is_last() || was_answered)) {
      stream.responder->lose_count();
    }
    const auto replaced = std::prev(stream.after(request.position));
    stream.requests.erase(replaced, was_refused ? stream.requests.end() : replaced + 1);
    stream.resending = event.resent;
  }
  take_new_request(flow, frame, event, request);
}

void Analysis::take_repeat(Flow& flow, const Frame& frame, Event& event, const Request& request,
                           Request& earlier) {
  Stream& stream = *flow.stream;
  const Position position = request.position;
  if (is_copy_for_rxe(frame)) {
    ++earlier.tries;
    if (stream.responder) stream.responder->on_repeat(request);
    return;
  }
  // A selective repair skips to the last packet in flight, and that belongs to the same finding.
  const bool skips_to_nak = position > stream.cursor && stream.is_asked_for(frame.psn);
  if (position < stream.cursor || !stream.resending || skips_to_nak)
    report_resend(flow, event, &earlier);
  if (stream.is_asked_for(frame.psn)) stream.owes_resend = false;
  event.resent = true;
  ++flow.totals.retransmitted;
  ++stream.repeats;
  plot(flow, &Timeline::resent, event, position);
  if (stream.requester) stream.requester->on_request(request, false);
  if (stream.responder) stream.responder->on_repeat(request);

  ++earlier.tries;
  if (earlier.silent_tries++ == 0) earlier.silent_since = event.time;
  earlier.wants_answer |= request.wants_answer;
  earlier.is_split |= position != earlier.position || event.bytes != earlier.event.bytes;
  if (position == earlier.position && event.bytes >= earlier.event.bytes) {
    if (event.bytes > earlier.event.bytes) {
      Request whole = request;
      whole.set_span(flow.mtu);
      stream.set_span(earlier, whole.span);
      stream.has_guesses |= earlier.span_is_guess = whole.span_is_guess;
    }
    earlier.event = event;
  }
  if (!frame.wrong_icrc && earlier.fault && describe(*earlier.fault).answer == Answer::drop)
    earlier.fault.reset();
  stream.cursor = earlier.end();
}

void Analysis::report_resend(Flow& flow, Event& event, const Request* earlier) {
  Stream& stream = *flow.stream;
  const bool overtaken = is_overtaken(stream, event);
  const bool answers_nak = !overtaken && std::exchange(stream.owes_resend, false);
  const Stream::Nak* const nak = answers_nak ? &*stream.latest_nak : nullptr;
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
  flow.direction->troubles += nak == nullptr ? 1 : 0;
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
  if (!fault && frame.has_headers && info.operation == Operation::flush)
    fault = transport::check_feth(wire::Feth::of(frame.immediate));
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

}  // namespace uroce::explain
