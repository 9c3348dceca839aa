#include "transport/requester/completer.hpp"

#include "mr/sge_list.hpp"
#include "transport/requester/packetizer.hpp"

namespace uroce::transport {
namespace {

std::pair<WcStatus, const char*> meaning_of_nak(uint8_t syndrome) {
  switch (syndrome) {
    case wire::syndrome::invalid_request:
      return {WcStatus::remote_invalid_request, "invalid request"};
    case wire::syndrome::access_error: return {WcStatus::remote_access, "remote access error"};
    case wire::syndrome::operational_error:
      return {WcStatus::remote_operation, "remote operational error"};
    default: return {WcStatus::bad_response, "a reserved code"};
  }
}

const char* ack_in_place_of_response(const Work& work) {
  return work.is_read_modify_write() ? "a plain ACK, where an ATOMIC_ACK was due"
                                     : "a plain ACK, where a Read response was due";
}

}  // namespace

[[gnu::noinline]] void Completer::on_response(const wire::Packet& response, Burst& out) {
  const SendWindow& window = flow_.window;
  const Sequence packet = window.acked() + response.psn.since(window.psn_of(window.acked()));
  if (packet >= window.sent()) return on_stray(response, out);
  if (window.unacked_work() >= queue_.first_failed()) return;  // The QP fails as this pass ends.
  if (response.info().operation == wire::Operation::acknowledge) {
    on_acknowledge(response, packet, out);
  } else if (acknowledge_before(packet, out)) {
    on_data(response, out);
  } else {
    on_overtaken({packet + 1, 0, "a later response"}, &response, out);
  }
  if (lead_) [[unlikely]]
    catch_up(out);
}

[[gnu::cold, gnu::noinline]] void Completer::on_stray(const wire::Packet& response, Burst& out) {
  const SendWindow& window = flow_.window;
  const Psn oldest = window.psn_of(window.acked());
  const uint64_t unanswered = window.sent() - window.acked();
  const uint32_t age = oldest.since(response.psn);
  const bool stale = age != 0 && age <= std::min<Sequence>(window.acked(), 1U << 23);
  if (unanswered != 0) flow_.recovery.on_stray(response.psn.since(oldest));
  if (stale) flow_.on_stale_answer(out.now, out.tuning);
  out.report(
      context_.incident({.reason = stale ? Reason::response_stale : Reason::response_unexpected,
                         .expected = oldest.value(),
                         .actual = response.psn.value(),
                         .detail = unanswered},
                        response));
}

// Any response acknowledges the packets before it. But only its own response answers a Read or
// an atomic, so passing one shows that its response was lost: the spec's implied NAK.
bool Completer::acknowledge_before(Sequence packet, Burst& out) {
  while (flow_.window.acked() < packet) {
    const Work& work = oldest_work();
    if (work.needs_response()) return false;
    advance_to(std::min(packet, work.end), out);
  }
  return true;
}

void Completer::advance_to(Sequence packet, Burst& out) {
  flow_.acknowledge_before(packet, oldest_work().end, out.now, out.tuning);
  unblocked_ = true;
}

void Completer::on_acknowledge(const wire::Packet& response, Sequence packet, Burst& out) {
  const uint8_t kind = response.syndrome & wire::syndrome::kind_mask;
  if (kind == 0) {
    if (!acknowledge_before(packet + 1, out)) {
      on_overtaken({packet + 1, 0, ack_in_place_of_response(oldest_work())}, nullptr, out);
    }
    return;
  }
  ++context_.counters.naks_received;
  if (kind == wire::syndrome::rnr) ++context_.counters.rnr_naks_received;
  if (response.syndrome == wire::syndrome::sequence_error)
    ++context_.counters.sequence_naks_received;
  // If a response before this packet was lost, that comes first. Should the peer's QP have
  // failed, the Read that waits for it ends with its retries.
  if (!acknowledge_before(packet, out))
    return on_overtaken({packet, response.syndrome, "a NAK of a later request"}, nullptr, out);
  on_nak(response.syndrome, out);
}

// It refuses the oldest unanswered packet.
void Completer::on_nak(uint8_t syndrome, Burst& out) {
  if ((syndrome & wire::syndrome::kind_mask) == wire::syndrome::rnr)
    return on_rnr_nak(syndrome, out);
  if (syndrome == wire::syndrome::sequence_error) return on_sequence_nak(out);
  const auto [status, meaning] = meaning_of_nak(syndrome);
  fail_oldest(status, {.reason = Reason::remote_nak, .actual = syndrome, .field = meaning}, out);
}

// A second NAK for the same packet costs no retry. After a repair it shows that the repair was
// lost. After going back it is a copy, or rxe's follow-up to its RNR NAK.
void Completer::on_sequence_nak(Burst& out) {
  if (!flow_.recovery.has_met_rnr()) flow_.recovery.on_heard("a sequence error NAK");
  if (!flow_.recovery.has_retried()) {
    if (spend_retry("a sequence error NAK", out)) flow_.on_request_lost(out.now, out.tuning);
  } else if (flow_.on_repair_lost()) {
    note_retry("another sequence error NAK", out);
  }
}

void Completer::on_rnr_nak(uint8_t syndrome, Burst& out) {
  if (flow_.recovery.waits_out_rnr()) return;
  const Duration wait = qp::rnr_delay(syndrome & wire::syndrome::value_mask);
  if (const auto refusal = flow_.recovery.spend_rnr_retry(out.now + wait)) {
    return fail_oldest(WcStatus::rnr_retry_exceeded, *refusal, out);
  }
  go_back();
}

// An answer has come that lies past a missing response. `response` is that answer, if it has data.
[[gnu::noinline]] void Completer::on_overtaken(const Lead& lead, const wire::Packet* response,
                                               Burst& out) {
  const SendWindow& window = flow_.window;
  flow_.recovery.on_heard(lead.heard);
  if (!flow_.is_selective(out.tuning)) {
    if (!flow_.recovery.has_retried() && spend_retry(lead.heard, out)) {
      const Sequence end = std::min(lead.executed, oldest_work().end);
      flow_.on_responses_lost(end, end - window.acked(), out.now, out.tuning);
    }
    return;
  }
  if (!lead_ || lead.executed > lead_->executed ||
      (lead.executed == lead_->executed && lead.nak != 0))
    lead_ = lead;
  if (response == nullptr) return;
  const auto refusal = early_.keep(*response, window.psn_of(window.acked()), out.kept);
  out.report(context_.incident(refusal.value_or(Refusal{Reason::packet_kept}), *response));
}

// Takes what came early, as far as the next response that is missing.
[[gnu::noinline]] void Completer::catch_up(Burst& out) {
  const SendWindow& window = flow_.window;
  while (window.acked() < lead_->executed) {
    if (window.unacked_work() >= queue_.first_failed()) return;
    if (const wire::Packet* response = early_.take(window.psn_of(window.acked()))) {
      on_data(*response, out);
    } else if (oldest_work().needs_response()) {
      return ask_again(out);
    } else {
      advance_to(std::min(end_of_gap(), oldest_work().end), out);
    }
  }
  const Lead lead = *std::exchange(lead_, std::nullopt);
  early_.clear();
  if (lead.nak != 0 && window.acked() == lead.executed &&
      window.unacked_work() < queue_.first_failed()) {
    on_nak(lead.nak, out);
  }
}

Sequence Completer::end_of_gap() const {
  const SendWindow& window = flow_.window;
  if (early_.is_empty()) return lead_->executed;
  return window.acked() + early_.first().psn.since(window.psn_of(window.acked()));
}

void Completer::ask_again(Burst& out) {
  const SendWindow& window = flow_.window;
  if (window.in_flight() == 0 || flow_.repair.has_asked_for(window.acked())) return;
  if (flow_.recovery.has_retried()) {
    note_retry(lead_->heard, out);
  } else if (!spend_retry(lead_->heard, out)) {
    return;
  }
  const Sequence end = end_of_gap();
  flow_.on_responses_lost(end, std::min(end, oldest_work().end) - window.acked(), out.now,
                          out.tuning);
}

// `response` has the oldest unanswered PSN, which lies in `work`.
Objection Completer::check_response(const wire::Packet& response, const Work& work) const {
  const auto invalid = [](const char* field, uint64_t expected, uint64_t actual) {
    return Refusal{
        .reason = Reason::response_invalid, .expected = expected, .actual = actual, .field = field};
  };
  const wire::OpcodeInfo& info = response.info();
  // Each piece of a long Read is a request of its own.
  const auto index = static_cast<uint32_t>(flow_.window.acked() - work.first);
  const bool first = work.place_in_piece(index) == 0;
  const bool last = flow_.window.acked() + 1 == work.end || work.place_in_piece(index + 1) == 0;
  const uint8_t right = work.is_read_modify_write() ? wire::op::atomic_acknowledge
                        : work.needs_response()     ? wire::op::read_response(first, last)
                                                    : wire::op::acknowledge;
  const uint8_t opcode = wire::op::without_service(response.opcode);
  const auto wrong_opcode = [&] {
    return invalid("opcode", wire::op::service(qp_.type) | right, response.opcode);
  };
  if (info.operation != wire::info(right).operation) return wrong_opcode();
  if (info.carries(wire::has::aeth) && (response.syndrome & wire::syndrome::kind_mask) != 0)
    return invalid("AETH syndrome", wire::syndrome::ack, response.syndrome);

  const uint32_t mtu = qp_.attributes.mtu;
  const uint32_t size =
      work.opcode() == WrOpcode::read ? std::min(mtu, work.length - index * mtu) : 0;
  if (response.payload.size() != size)
    return invalid("payload length", size, response.payload.size());

  // A resumed Read starts afresh by the spec, and goes on where it was on rxe.
  const bool resumes =
      flow_.window.has_just_resumed() && opcode == wire::op::read_response(true, last);
  // The answer to a repair may begin and end anywhere, and may cross the first answer.
  const bool repairs = flow_.window.acked() < flow_.repair.asked_until() &&
                       (info.is_first() || !first) && (info.is_last() || !last);
  if (opcode != right && !resumes && !repairs) return wrong_opcode();
  return std::nullopt;
}

void Completer::on_data(const wire::Packet& response, Burst& out) {
  Work& work = oldest_work();
  if (const auto refusal = check_response(response, work))
    return fail_oldest(WcStatus::bad_response, *refusal, out);

  const auto offset = static_cast<uint32_t>(flow_.window.acked() - work.first) * qp_.attributes.mtu;
  Bytes bytes = response.payload;
  if (work.is_read_modify_write()) {
    work.original = response.operand;
    bytes = bytes_of(work.original);
  }
  const mr::CopyTag tag = out.tag(oldest_packet(), flow_.window.unacked_work());
  const bool last = flow_.window.acked() + 1 == work.end;
  if (const auto refusal =
          mr::walk(qp_.local_keys(), qp_.pd, rights::local_write, work.sges(), offset, bytes.size(),
                   [&](mr::Place place, size_t done, size_t length) {
                     out.copies.write(place, bytes.subspan(done, length),
                                      last && done + length == bytes.size(), stream_, tag);
                   })) {
    return fail_oldest(WcStatus::local_protection, *refusal, out);
  }
  advance_to(flow_.window.acked() + 1, out);
}

PacketId Completer::oldest_packet() const {
  const Sequence oldest = flow_.window.acked();
  return {piece_of(oldest_work(), oldest, qp_).headers.opcode, flow_.window.psn_of(oldest)};
}

void Completer::on_time(Burst& out) {
  flow_.pacer.on_time(out.now);
  switch (flow_.recovery.expire(out.now)) {
    case Recovery::Expiry::none: break;
    case Recovery::Expiry::rnr_wait: unblocked_ = true; break;
    case Recovery::Expiry::ack_timeout:
      if (!spend_retry(nullptr, out)) return;
      if (lead_) lead_->nak = 0;  // The refused packet is sent again with the rest.
      flow_.on_timeout(context_.throttle.is_congested(), out.now, out.tuning);
      break;
  }
  if (!flow_.is_probe_due(out.now)) return;
  note_retry("a silence that followed a loss", out);
  flow_.probe(lead_ ? std::optional(end_of_gap()) : std::nullopt);
}

// `heard` is what showed the loss, or null for a timeout. With no retry left, the work fails.
bool Completer::spend_retry(const char* heard, Burst& out) {
  if (const auto refusal = flow_.recovery.spend_retry(heard, out.tuning)) {
    give_up(*refusal, out);
    return false;
  }
  note_retry(heard != nullptr ? heard : "a timeout", out);
  return true;
}

[[gnu::cold, gnu::noinline]] void Completer::give_up(const Refusal& refusal, Burst& out) {
  const SendWindow& window = flow_.window;
  const PacketId oldest = oldest_packet();
  const auto dropped =
      out.dropped_answers().meant_for(context_, oldest.psn, window.sent() - window.acked(),
                                      out.now - flow_.recovery.stall_length(out.tuning));
  queue_.fail(window.unacked_work(), WcStatus::retry_exceeded, {refusal, oldest, dropped}, out);
}

void Completer::note_retry(const char* after, Burst& out) {
  Incident incident =
      context_.incident({.reason = Reason::retransmitted, .field = after}, oldest_packet());
  incident.outgoing = true;
  out.report(incident);
  if (context_.throttle.is_congested()) flow_.on_loss_in_congestion(out.tuning);
  unblocked_ = true;
}

void Completer::go_back() {
  flow_.go_back();
  unblocked_ = true;
}

void Completer::fail_oldest(WcStatus status, const Refusal& refusal, Burst& out) {
  queue_.fail(flow_.window.unacked_work(), status, {refusal, oldest_packet()}, out);
}

bool Completer::settle(Burst& out) {
  if (const auto failed = std::exchange(stream_.failed, std::nullopt)) {
    queue_.fail(failed->message, WcStatus::local_protection,
                {{Reason::memory_fault}, PacketId{failed->opcode, failed->psn}}, out);
    // The frames that were dropped with it may have held the only request for an ACK.
    if (is_reliable(qp_.type)) go_back();
  }
  const uint64_t done = std::min(flow_.window.unacked_work(), queue_.first_failed());
  while (qp_.can_send() && queue_.head() < done) {
    if (queue_[queue_.head()].is_send()) ++context_.counters.sends_completed;
    complete(WcStatus::success, out);
    unblocked_ = true;
  }
  if (qp_.can_send() && queue_.head() == queue_.first_failed()) {
    const WcStatus status = queue_[queue_.head()].status;
    // The state changes first: a program that sees the error must find the QP failed.
    if (is_reliable(qp_.type)) {
      qp_.fail(queue_.first_failure());
    } else {
      qp_.set_state(QpState::sqe);
    }
    complete(status, out);
  }
  if (qp_.state() == QpState::error || qp_.state() == QpState::sqe) flush(out);
  return std::exchange(unblocked_, false);
}

void Completer::complete(WcStatus status, Burst& out) {
  const bool wanted = status != WcStatus::success || qp_.signal_all ||
                      queue_[queue_.head()].has(send_flag::signaled);
  const Completion completion = queue_.pop(status);
  if (wanted) out.post(context_, *qp_.send_cq, completion);
}

void Completer::flush(Burst& out) {
  while (!queue_.is_empty()) complete(WcStatus::flushed, out);
  for (uint32_t left = qp_.send_ring.posted(); left != 0; --left) complete(WcStatus::flushed, out);
  abandon();
}

void Completer::abandon() {
  queue_.forget_failure();
  flow_.abandon(queue_.tail());
  lead_.reset();
  early_.clear();
}

}  // namespace uroce::transport
