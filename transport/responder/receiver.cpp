#include "transport/responder/receiver.hpp"

#include <utility>

#include "common/invariant.hpp"
#include "mr/sge_list.hpp"

namespace uroce::transport {
namespace {

// The status that a refusal gives its packet's receive. With none, the receive is kept or flushed.
std::optional<WcStatus> status_for(const Incident& incident, QpType type) {
  if (!incident.packet) return std::nullopt;
  const wire::OpcodeInfo& info = wire::info(incident.packet->opcode);
  if (info.operation != wire::Operation::send && !info.carries(wire::has::immediate))
    return std::nullopt;
  switch (incident.refusal.reason) {
    case Reason::receive_too_small: return WcStatus::local_length;
    case Reason::receive_invalid:
    case Reason::memory_released: return WcStatus::local_protection;
    case Reason::page_unmapped:
      if (info.operation == wire::Operation::send) return WcStatus::local_protection;
      break;
    default: break;
  }
  const bool is_denied_write =
      info.operation == wire::Operation::write && incident.answer == Answer::nak_access;
  if (is_reliable(type) && is_denied_write) return WcStatus::local_access;
  return std::nullopt;
}

}  // namespace

[[gnu::noinline]] Objection Receiver::choose_srq(uint32_t number, bool may_change, Burst& out) {
  qp::QueuePair& qp = context_.qp;
  if (qp.receives != nullptr && number == srq_number_) return std::nullopt;
  const auto refuse = [&](const char* why) {
    return Refusal{.reason = Reason::xrc_srq_unknown, .actual = number, .field = why};
  };
  const auto found = qp.xrc_srqs->find(number);
  if (found == qp.xrc_srqs->end()) return refuse("the QP's XRC domain does not have");
  if (!may_change || holding_) return refuse("is not the one that the message began with");
  if (qp.receive_cq != nullptr) {
    out.settle_receives();
    qp.receive_cq->announce();
  }
  srq_number_ = number;
  qp.receives = found->second.receives;
  qp.receive_cq = found->second.cq;
  qp.keys = found->second.keys;
  qp.pd = qp.receives->pd();
  return std::nullopt;
}

void Receiver::forget_srq(const qp::ReceiveQueue& srq) {
  qp::QueuePair& qp = context_.qp;
  if (qp.receives != &srq) return;
  holding_ = false;
  qp.receives = nullptr;
  qp.receive_cq = nullptr;
  qp.keys = nullptr;
}

// A Send does not say how long it is, so each fault brings in as much again as has come.
[[gnu::noinline]] std::optional<mr::Errand> Receiver::missing_pages(uint64_t offset, size_t length,
                                                                    bool ends_message) const {
  constexpr uint64_t least_ahead = 64U << 10;
  if (!holding_) return std::nullopt;
  const qp::QueuePair& qp = context_.qp;
  return mr::missing_pages(qp.local_keys(), qp.receives->pd(), mr::Direction::write,
                           receive_.sges(), offset, length,
                           ends_message ? 0 : std::max(offset, least_ahead));
}

[[gnu::noinline]] Objection Receiver::acquire() {
  const qp::QueuePair& qp = context_.qp;
  if (holding_ || qp.leniency.sink) return std::nullopt;
  if (qp.receives == nullptr ||
      !(qp.shared_receives ? qp.receives->take(receive_) : qp.receives->borrow(receive_))) {
    const auto wait = qp::rnr_delay(qp.attributes.min_rnr_timer) / std::chrono::microseconds(1);
    return Refusal{.reason = Reason::receiver_not_ready, .actual = static_cast<uint64_t>(wait)};
  }
  holding_ = true;
  capacity_ = mr::total_length(receive_.sges());
  return std::nullopt;
}

[[gnu::noinline]] Objection Receiver::place(uint64_t offset, Bytes bytes, bool ends_message,
                                            const mr::CopyTag& tag, Burst& out) {
  if (!holding_) return std::nullopt;  // A sink.
  const qp::QueuePair& qp = context_.qp;
  if (receive_.malformed)
    return Refusal{
        .reason = Reason::receive_invalid, .actual = receive_.sge_count, .field = "num_sge"};
  if (offset + bytes.size() > capacity_) {
    return Refusal{.reason = Reason::receive_too_small,
                   .expected = capacity_,
                   .actual = offset + bytes.size()};
  }
  const auto refusal =
      mr::walk(qp.local_keys(), qp.receives->pd(), rights::local_write, receive_.sges(), offset,
               bytes.size(), [&](mr::Place place, size_t done, size_t length) {
                 const bool last = ends_message && done + length == bytes.size();
                 out.copies.write(place, bytes.subspan(done, length), last, stream_, tag);
               });
  if (refusal && refusal->reason == Reason::lkey_invalid)
    return Refusal{.reason = Reason::receive_invalid, .actual = refusal->actual, .field = "lkey"};
  return refusal;
}

Completion Receiver::completion(WcStatus status) const {
  return {.wr_id = receive_.wr_id,
          .status = status,
          .opcode = WcOpcode::receive,
          .qpn = context_.qp.qpn};
}

void Receiver::complete(const wire::Packet& last, uint32_t length, uint32_t msn, Burst& out) {
  if (!std::exchange(holding_, false)) return;
  const wire::OpcodeInfo& info = last.info();
  Completion done = completion(WcStatus::success);
  done.length = length;
  done.source_qpn = context_.qp.attributes.dest_qpn;
  if (info.operation == wire::Operation::write) done.opcode = WcOpcode::receive_write_immediate;
  if (info.carries(wire::has::immediate)) {
    done.flags = wc_flag::immediate;
    done.immediate = __builtin_bswap32(last.immediate);
  } else if (info.carries(wire::has::ieth)) {
    done.flags = wc_flag::invalidated;
    done.immediate = last.immediate;
  }
  if (info.carries(wire::has::deth)) {
    done.flags |= wc_flag::grh;
    done.source_qpn = last.source_qpn;
    // RoCE has no service level. ConnectX puts the network header's type there; UCX relies on it.
    done.service_level = last.is_ipv4() ? 2 : 1;
  }
  out.complete_receive(context_, stream_, msn, done, last.solicited);
}

void Receiver::fail(const Incident& incident, uint32_t msn, Burst& out) {
  const auto status = status_for(incident, context_.qp.type);
  if (!status || !std::exchange(holding_, false)) return;
  out.complete_receive(context_, stream_, msn, completion(*status), false);
}

void Receiver::flush(WcStatus held_status, Burst& out) {
  qp::QueuePair& qp = context_.qp;
  if (std::exchange(holding_, false)) out.post_receive(context_, completion(held_status));
  if (qp.receives == nullptr || qp.shared_receives) return;
  for (uint32_t left = qp.receives->posted(); left != 0 && qp.receives->borrow(receive_); --left) {
    out.post_receive(context_, completion(WcStatus::flushed));
  }
}

void Receiver::reset() {
  holding_ = false;
  const qp::QueuePair& qp = context_.qp;
  if (qp.receives != nullptr && !qp.shared_receives) qp.receives->discard_all();
}

void Receiver::check_invariants() const {
  const qp::QueuePair& qp = context_.qp;
  if (qp.receives == nullptr || qp.shared_receives) return;
  invariant(qp.receives->borrowed() == (holding_ ? 1U : 0U),
            "the only receive that is borrowed from the ring is the one being filled");
}

}  // namespace uroce::transport
