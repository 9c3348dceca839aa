#include "transport/requester/send_queue.hpp"

#include "mr/sge_list.hpp"

namespace uroce::transport {
namespace {

bool is_offered(QpType type, WrOpcode opcode) {
  using enum WrOpcode;
  switch (opcode) {
    case send:
    case send_immediate: return true;
    case write:
    case write_immediate:
    case local_invalidate:
    case bind_window: return type != QpType::ud;
    case read:
    case compare_swap:
    case fetch_add:
    case send_invalidate:
    case flush:
    case atomic_write: return is_reliable(type);
  }
  return false;
}

WcOpcode completion_opcode(WrOpcode opcode) {
  switch (opcode) {
    case WrOpcode::write:
    case WrOpcode::write_immediate: return WcOpcode::write;
    case WrOpcode::read: return WcOpcode::read;
    case WrOpcode::compare_swap: return WcOpcode::compare_swap;
    case WrOpcode::fetch_add: return WcOpcode::fetch_add;
    case WrOpcode::local_invalidate: return WcOpcode::local_invalidate;
    case WrOpcode::bind_window: return WcOpcode::bind_window;
    case WrOpcode::flush: return WcOpcode::flush;
    case WrOpcode::atomic_write: return WcOpcode::atomic_write;
    default: return WcOpcode::send;
  }
}

Refusal invalid(Work& work, const char* field, uint64_t value,
                WcStatus status = WcStatus::local_qp_operation) {
  work.status = status;
  return {.reason = Reason::work_request_invalid, .actual = value, .field = field};
}

// What fits the FETH is for the peer to judge.
Objection check_flush(Work& work, const WqeData& data) {
  const SendRequest::Flush& flush = work.request.flush;
  const wire::Feth fitting = wire::Feth::of(wire::Feth{flush.placement, flush.selectivity}.word());
  if (fitting.placement != flush.placement) return invalid(work, "placement type", flush.placement);
  if (fitting.selectivity != flush.selectivity)
    return invalid(work, "selectivity level", flush.selectivity);
  work.length = data.length;
  return std::nullopt;
}

}  // namespace

SendQueue::SendQueue(QpContext& context) : context_(context) {
  const qp::RingShape shape = context.qp.send_ring.shape();
  if (shape.slots == 0) return;
  const size_t entries = std::min(shape.slots, limits::works_under_way);
  mask_ = entries - 1;
  data_bytes_ = shape.slot_bytes - sizeof(SendWqe);
  works_ = std::make_unique_for_overwrite<Work[]>(entries);
  data_ = std::make_unique_for_overwrite<uint8_t[]>(entries * data_bytes_);
}

Objection SendQueue::take(Sequence first, uint32_t port_mtu, uint32_t read_piece) {
  const uint8_t* slot = context_.qp.send_ring.slot(static_cast<uint32_t>(tail_ - head_));
  Work& work = (*this)[tail_];
  work = {.request = load<SendRequest>(slot),
          .length = 0,
          .sge_count = 0,
          .first = first,
          .end = first,
          .data = &data_[(tail_ & mask_) * data_bytes_],
          .status = WcStatus::success,
          .read_piece = read_piece,
          .original = 0};
  ++tail_;
  const auto data = load<WqeData>(slot + offsetof(SendWqe, data));
  if (auto refusal = check(work, data, slot + sizeof(SendWqe), port_mtu)) return refusal;
  if (!work.is_local()) {
    const bool is_one_packet = context_.qp.type == QpType::ud || work.opcode() == WrOpcode::flush;
    work.end += is_one_packet ? 1 : packets_for(work.length, context_.qp.attributes.mtu);
  }
  return std::nullopt;
}

Objection SendQueue::check(Work& work, const WqeData& data, const uint8_t* source,
                           uint32_t port_mtu) const {
  const qp::QueuePair& qp = context_.qp;
  if (!is_offered(qp.type, work.opcode())) {
    return invalid(work, "opcode", static_cast<uint32_t>(work.opcode()));
  }
  if (work.is_local()) return std::nullopt;
  if (work.needs_response() && qp.attributes.max_rd_atomic == 0) {
    return invalid(work, "QP's max_rd_atomic", 0);
  }
  if (work.opcode() == WrOpcode::flush) return check_flush(work, data);
  // ibv_wr_set_inline_data gives a length and no SGEs, and sets no flag.
  if (data.sge_count == 0 && data.length != 0) work.request.flags |= send_flag::inlined;
  if (work.is_inline()) {
    work.length = work.opcode() == WrOpcode::atomic_write ? 8 : data.length;
    if (work.length > data_bytes_) return invalid(work, "inline length", work.length);
    std::memcpy(work.data, source, work.length);
  } else {
    if (data.sge_count > qp.max_send_sges) return invalid(work, "num_sge", data.sge_count);
    work.sge_count = data.sge_count;
    std::memcpy(work.data, source, work.sges().size_bytes());
    if (auto refusal = check_sges(work)) return refusal;
  }
  if (qp.type == QpType::ud && work.length > port_mtu) {
    work.status = WcStatus::local_length;
    return Refusal{
        .reason = Reason::datagram_too_long, .expected = port_mtu, .actual = work.length};
  }
  return std::nullopt;
}

Objection SendQueue::check_sges(Work& work) const {
  // The WQE's own total is not used: some versions of the provider get it wrong.
  const uint64_t total = mr::total_length(work.sges());
  if (total > limits::message_bytes || (work.is_read_modify_write() && total < 8)) {
    return invalid(work, "length", total, WcStatus::local_length);
  }
  work.length = work.is_read_modify_write() ? 8 : static_cast<uint32_t>(total);
  // As on a NIC, the SGEs of a Read or an atomic are first looked at when its response arrives.
  if (work.needs_response()) return std::nullopt;
  auto refusal = mr::walk(context_.qp.local_keys(), context_.qp.pd, 0, work.sges(), 0, work.length,
                          [](mr::Place, size_t, size_t) {});
  if (refusal) work.status = WcStatus::local_protection;
  return refusal;
}

[[gnu::cold]] void SendQueue::fail(uint64_t number, WcStatus status, const Cause& cause,
                                   Burst& out) {
  if (number >= first_failed_) return;
  (*this)[number].status = status;
  first_failed_ = number;
  first_failure_ = cause;
  Incident incident = context_.incident(cause.refusal, cause.packet);
  incident.answer = Answer::completion;
  incident.outgoing = true;
  incident.dropped = cause.dropped;
  incident.fatal = is_reliable(context_.qp.type);
  out.report(incident);
}

Completion SendQueue::pop(WcStatus status) {
  qp::Ring& ring = context_.qp.send_ring;
  Completion completion{.status = status, .qpn = context_.qp.qpn};
  const bool taken = head_ != tail_;
  const SendRequest request = taken ? (*this)[head_].request : load<SendRequest>(ring.slot());
  completion.wr_id = request.wr_id;
  completion.opcode = completion_opcode(request.opcode);
  if (taken) completion.length = (*this)[head_++].length;
  ring.consume();
  return completion;
}

void SendQueue::discard_all() {
  head_ = tail_;
  qp::Ring& ring = context_.qp.send_ring;
  if (ring) ring.consume(ring.posted());
}

}  // namespace uroce::transport
