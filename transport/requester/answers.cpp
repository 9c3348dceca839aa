// The RC requester's handling of responses, NAKs and timeouts.
#include "mr/sge_list.hpp"
#include "transport/requester/requester.hpp"

namespace uroce::transport {
namespace {

constexpr uint8_t endless_rnr_retries = 7;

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

}  // namespace

[[gnu::noinline]] void Requester::on_response(const wire::Packet& response, Burst& out) {
  const Sequence packet = acked_ + response.psn.since(psn_of(acked_));
  if (packet >= sent_) return on_stray(response, out);
  if (unacked_work_ >= first_error_work_) return;  // The QP fails at the end of this pass.
  if (response.info().operation == wire::Operation::acknowledge) {
    on_acknowledge(response, packet, out);
  } else if (acknowledge_before(packet, "a response to a later request", out)) {
    on_data(response, out);
  }
}

[[gnu::cold, gnu::noinline]] void Requester::on_stray(const wire::Packet& response, Burst& out) {
  const Psn oldest = psn_of(acked_);
  const uint32_t age = oldest.since(response.psn);
  const bool stale = age != 0 && age <= std::min<Sequence>(acked_, 1U << 23);
  if (acked_ != sent_) stray_ = response.psn.since(oldest);
  out.report(
      channel_.incident({.reason = stale ? Reason::response_stale : Reason::response_unexpected,
                         .expected = oldest.value(),
                         .actual = response.psn.value(),
                         .detail = sent_ - acked_},
                        response));
}

// Any response acknowledges the packets before it. But only its own response answers a Read or
// an atomic, so passing one shows that its response was lost: the spec's implied NAK.
bool Requester::acknowledge_before(Sequence packet, const char* heard, Burst& out) {
  while (acked_ < packet) {
    const Work& work = queue_[unacked_work_];
    if (work.needs_response()) {
      if (!went_back_) retry(heard, out);
      return false;
    }
    advance_to(std::min(packet, work.end), out);
  }
  return true;
}

// `packet` lies within the oldest unacknowledged work, or at its end.
void Requester::advance_to(Sequence packet, Burst& out) {
  acked_ = packet;
  if (acked_ == queue_[unacked_work_].end) ++unacked_work_;
  if (next_ < acked_) {  // An answer to an earlier try.
    next_ = acked_;
    next_work_ = unacked_work_;
  }
  while (!awaited_.empty() && awaited_.front() <= acked_) awaited_.pop_front();
  retries_ = rnr_retries_ = 0;
  went_back_ = rnr_waiting_ = false;
  heard_ = "";
  stray_ = 0;
  unblocked_ = true;
  update_share();
  restart_timers(out);
}

void Requester::on_acknowledge(const wire::Packet& response, Sequence packet, Burst& out) {
  const uint8_t kind = response.syndrome & wire::syndrome::kind_mask;
  if (kind == 0) {
    acknowledge_before(packet + 1, "an ACK where a Read or an atomic needs its own response", out);
    return;
  }
  ++channel_.counters.naks_received;
  if (kind == wire::syndrome::rnr) ++channel_.counters.rnr_naks_received;
  if (response.syndrome == wire::syndrome::sequence_error)
    ++channel_.counters.sequence_naks_received;
  // If a response before this packet was lost, that comes first. Should the peer's QP have
  // failed, the Read that waits for it ends with its retries.
  if (!acknowledge_before(packet, "a NAK of a later request", out)) return;
  if (kind == wire::syndrome::rnr) return on_rnr_nak(response, out);
  if (response.syndrome == wire::syndrome::sequence_error) {
    // A second NAK for the same packet is a copy, or rxe's follow-up to its RNR NAK.
    if (!went_back_) retry("a sequence error NAK", out);
    return;
  }
  const auto [status, meaning] = meaning_of_nak(response.syndrome);
  refuse(unacked_work_, status, {Reason::remote_nak, 0, response.syndrome, 0, meaning},
         oldest_packet(), out);
}

void Requester::on_rnr_nak(const wire::Packet& response, Burst& out) {
  if (rnr_waiting_) return;
  const uint8_t allowed = qp_.attributes.rnr_retry;
  if (allowed != endless_rnr_retries && rnr_retries_ >= allowed) {
    return refuse(unacked_work_, WcStatus::rnr_retry_exceeded,
                  {Reason::rnr_retry_exceeded, 0, rnr_retries_ + 1U}, oldest_packet(), out);
  }
  rnr_retries_ = std::min<uint32_t>(rnr_retries_ + 1, endless_rnr_retries);
  retries_ = 0;  // The peer is alive.
  heard_ = "an RNR NAK, then nothing";
  go_back();
  rnr_waiting_ = true;
  retry_at_ = out.now + qp::rnr_delay(response.syndrome & wire::syndrome::value_mask);
}

// `response` has the PSN of acked_, which lies in `work`.
Verdict Requester::check_response(const wire::Packet& response, const Work& work) const {
  const auto invalid = [](const char* field, uint64_t expected, uint64_t actual) {
    return Refusal{Reason::response_invalid, expected, actual, 0, field};
  };
  const wire::OpcodeInfo& info = response.info();
  // Each piece of a long Read is a request of its own.
  const auto index = static_cast<uint32_t>(acked_ - work.first);
  const bool first = index % read_piece == 0;
  const bool last = acked_ + 1 == work.end || (index + 1) % read_piece == 0;
  const uint8_t right = work.is_atomic()        ? wire::op::atomic_acknowledge
                        : work.needs_response() ? wire::op::read_response(first, last)
                                                : wire::op::acknowledge;
  if (info.operation != wire::info(right).operation)
    return invalid("opcode", right, response.opcode);
  if (info.carries(wire::has::aeth) && (response.syndrome & wire::syndrome::kind_mask) != 0)
    return invalid("AETH syndrome", wire::syndrome::ack, response.syndrome);

  const uint32_t mtu = qp_.attributes.mtu;
  const uint32_t size =
      work.opcode() == WrOpcode::read ? std::min(mtu, work.length - index * mtu) : 0;
  if (response.payload.size() != size)
    return invalid("payload length", size, response.payload.size());

  // A resumed Read starts afresh by the spec, and goes on where it was on rxe.
  const bool resumes =
      acked_ == resumed_at_ && response.opcode == wire::op::read_response(true, last);
  if (response.opcode != right && !resumes) return invalid("opcode", right, response.opcode);
  return std::nullopt;
}

void Requester::on_data(const wire::Packet& response, Burst& out) {
  const Work& work = queue_[unacked_work_];
  if (const auto refusal = check_response(response, work))
    return refuse(unacked_work_, WcStatus::bad_response, *refusal, oldest_packet(), out);

  const auto offset = static_cast<uint32_t>(acked_ - work.first) * qp_.attributes.mtu;
  Bytes bytes = response.payload;
  if (work.is_atomic()) {
    queue_[unacked_work_].original = response.operand;
    bytes = bytes_of(work.original);
  }
  const mr::CopyTag tag = out.tag(oldest_packet(), unacked_work_);
  const bool last = acked_ + 1 == work.end;
  if (const auto refusal = mr::walk(*qp_.keys, qp_.pd, rights::local_write, work.sges(), offset,
                                    bytes.size(), [&](mr::Place place, size_t done, size_t length) {
                                      out.copies.write(place, bytes.subspan(done, length),
                                                       last && done + length == bytes.size(),
                                                       stream_, tag);
                                    })) {
    return refuse(unacked_work_, WcStatus::local_protection, *refusal, oldest_packet(), out);
  }
  advance_to(acked_ + 1, out);
}

PacketId Requester::oldest_packet() const {
  return {piece_of(queue_[unacked_work_], acked_, qp_).headers.opcode, psn_of(acked_)};
}

void Requester::on_time(Burst& out) {
  if (release_share_at_ <= out.now) {
    release_share_at_ = never;
    share_from_ = next_;
    update_share();
  }
  if (retry_at_ > out.now) return;
  retry_at_ = never;
  if (std::exchange(rnr_waiting_, false)) {
    unblocked_ = true;
  } else {
    retry(nullptr, out);
  }
}

// `heard` is what made it go back, or null for a timeout.
void Requester::retry(const char* heard, Burst& out) {
  if (heard != nullptr) heard_ = heard;
  if (retries_ >= qp_.attributes.retry_count) {
    const auto timeout = static_cast<uint64_t>(ack_timeout() / std::chrono::milliseconds(1));
    const Refusal refusal{Reason::retry_exceeded,       timeout, retries_ + 1U,
                          raw(qp_.attributes.dest_qpn), heard_,  stray_};
    return refuse(unacked_work_, WcStatus::retry_exceeded, refusal, oldest_packet(), out);
  }
  ++retries_;
  Incident incident = channel_.incident(
      {.reason = Reason::retransmitted, .field = heard != nullptr ? heard : "a timeout"},
      oldest_packet());
  incident.outgoing = true;
  out.report(incident);
  go_back();
}

void Requester::go_back() {
  next_ = share_from_ = acked_;
  next_work_ = unacked_work_;
  awaited_.clear();
  went_back_ = unblocked_ = true;
  if (!rnr_waiting_) retry_at_ = never;
  update_share();
}

}  // namespace uroce::transport
