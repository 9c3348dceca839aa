// Whether a response fits its own request: its kind, and its opcode, length or value.
#include "explain/judge/responder.hpp"

namespace uroce::explain {
namespace {

// The first response that a request needs, on RC.
uint8_t plain_opcode_due(const Request& request) {
  if (request.is_read()) return wire::op::read_response(true, request.span == 1);
  if (request.info().carries(wire::has::atomic_eth)) return wire::op::atomic_acknowledge;
  // The others that need a response are answered like a Read of no bytes.
  return transport::needs_response(request.operation()) ? wire::op::read_only
                                                        : wire::op::acknowledge;
}

uint8_t in_service_of(const Request& request, uint8_t plain_opcode) {
  const bool is_xrc = (request.event.opcode & wire::op::service_mask) == wire::op::xrc;
  return is_xrc ? plain_opcode | wire::op::xrc : plain_opcode;
}

uint8_t opcode_due(const Request& request) {
  return in_service_of(request, plain_opcode_due(request));
}

Rule rule_for(uint8_t opcode_due) {
  const wire::Operation kind = wire::info(opcode_due).operation;
  if (kind == wire::Operation::acknowledge) return Rule::acknowledged;
  return kind == wire::Operation::atomic_acknowledge ? Rule::atomic_answered : Rule::read_answered;
}

}  // namespace

void ResponderJudge::judge_fit(Answer& answer) {
  Request* const request = answer.request;
  const wire::Operation kind = answer.frame.info().operation;
  if (kind == wire::Operation::acknowledge) return judge_plain_ack(answer);
  if (request == nullptr || !request->is_certain() || request->fault) {
    owed_.erase(request != nullptr ? request->position : answer.position);
    return;
  }
  const uint8_t due = opcode_due(*request);
  const bool is_first_seen = !std::exchange(request->has_response, true);
  const bool was_owed = owed_.erase(request->position) != 0;
  if (kind != wire::info(due).operation) {
    // Past its first PSN, a Read of unknown span may have hidden another request.
    if (request->span_is_guess && answer.position != request->position) return;
    accuse(answer, rule_for(due),
           {Reason::response_kind_wrong, due, answer.frame.opcode, 0, "opcode"}, request);
    return;
  }
  if (is_first_seen && was_owed && request->tries == 1) {
    Finding* finding =
        findings_.add({Reason::psn_late, psn_at(audited_ - 1).value(), answer.frame.psn.value()},
                      answer.event, requester_.peer);
    if (finding != nullptr) {
      finding->remark =
          "This is a response. The capture cannot tell whether the responder or the network put it "
          "out of order.";
    }
  }
  if (kind == wire::Operation::atomic_acknowledge) return judge_atomic_value(answer);
  judge_read_response(answer);
}

// The ACK of a duplicate Write or Send may have the latest PSN, even if that is a Read's. So this
// is only a suspicion, which the Read's own response clears.
void ResponderJudge::judge_plain_ack(Answer& answer) {
  const Request* const request = answer.request;
  if (request == nullptr) return;
  if (!transport::needs_response(request->operation())) {
    fitting_acks_ += request->wants_answer && request->position >= stream_.answered ? 1 : 0;
    return;
  }
  owe_response(*request);
  const auto owed = owed_.find(request->position);
  if (owed == owed_.end() || owed->second.plain_ack) return;
  if (latest_duplicate_ > request->first_ordinal) {
    findings_.doubt(Doubt::ack_for_response, answer.event.frame);
  } else {
    owed->second.plain_ack = answer.event;
  }
}

void ResponderJudge::owe_response(const Request& request) {
  constexpr size_t most_owed = 1024;
  if (request.has_response || !request.is_certain() || request.fault ||
      request.first_frame < unheard_until_ || owed_.size() == most_owed) {
    return;
  }
  owed_.try_emplace(request.position, Owed{request.event, opcode_due(request)});
}

// Whichever try a response belongs to, its PSN fixes its length. Its opcode is fixed too, unless a
// part of the Read has been asked for again.
void ResponderJudge::judge_read_response(Answer& answer) {
  const Frame& frame = answer.frame;
  Request& read = *answer.request;
  const wire::OpcodeInfo& info = frame.info();
  const auto invalid = [&](const char* field, uint64_t due, uint64_t actual) {
    Finding* finding = accuse(answer, Rule::read_answered,
                              {Reason::response_invalid, due, actual, 0, field}, &read);
    if (finding != nullptr) finding->fix.clear();
  };
  if ((frame.syndrome & wire::syndrome::kind_mask) != 0)
    return invalid("AETH syndrome", wire::syndrome::ack, frame.syndrome);

  const auto index = static_cast<uint64_t>(answer.position - read.position);
  const uint64_t bytes = read.is_read() ? read.event.bytes : 0;
  const uint64_t size = frame.payload.size();
  // After a gap or a repeat, the capture may have missed the request for a part.
  const bool is_in_order = index == read.responses_in_order;
  read.responses_in_order = is_in_order ? read.responses_in_order + 1 : UINT32_MAX;
  const bool may_be_split = read.is_split || !is_in_order || may_have_missed(answer);
  const bool is_whole =
      read.starts_whole && read.position >= heard_until_ && !may_have_missed(answer);
  if (read.is_split && !info.is_first() && index != 0 && resumed_at_ == answer.position)
    findings_.doubt(Doubt::resumed_in_middle, answer.event.frame);
  if (resumed_at_ == answer.position) resumed_at_.reset();
  if (requester_.mtu == 0 && bytes > least_mtu) {
    // No FIRST or MIDDLE has shown the MTU.
    if (read.is_split || index != 0 || !info.is_last()) return;
    if (size != bytes) invalid("length", bytes, size);
    if (info.is_first() || !is_whole) return;
  }

  const uint32_t mtu = requester_.mtu != 0 ? requester_.mtu : limits::mtu;
  const auto packets = static_cast<uint64_t>(read_span(static_cast<uint32_t>(bytes), mtu));
  const bool is_first = index == 0;
  const bool is_last = index + 1 >= packets;
  const bool starts_rightly =
      is_first ? info.is_first() || !is_whole : !info.is_first() || may_be_split;
  const bool ends_rightly = is_last ? info.is_last() || !is_whole : !info.is_last() || may_be_split;
  if (!starts_rightly || !ends_rightly) {
    accuse(answer, Rule::read_answered,
           {Reason::response_order_wrong,
            in_service_of(read, wire::op::read_response(is_first, is_last)), frame.opcode,
            index + 1, "opcode", packets},
           &read);
  }
  // A FIRST or MIDDLE that is not one MTU long has its finding already.
  const uint64_t due = is_last ? bytes - std::min(bytes, index * mtu) : mtu;
  if (size != due && info.is_last()) invalid("length", due, size);
}

void ResponderJudge::judge_atomic_value(Answer& answer) {
  Request& atomic = *answer.request;
  const uint64_t value = answer.frame.operand;
  const uint64_t first = atomic.original.value_or(value);
  atomic.original = first;
  if (first == value) return;
  // A QP that was reset may begin with the same requests.
  if (answer.frame.msn == 1 && !stream_.starts_with_qp) {
    for (Request& request : stream_.requests) request.original.reset();
    return;
  }
  accuse(answer, Rule::atomic_once, {Reason::atomic_executed_twice, first, value}, &atomic);
}

}  // namespace uroce::explain
