#include "transport/responder/responder.hpp"

#include "common/invariant.hpp"
#include "mr/local_memory.hpp"

namespace uroce::transport {
namespace {

using wire::Operation;
using wire::Packet;

uint8_t syndrome_for(Answer answer) {
  if (answer == Answer::nak_sequence) return wire::syndrome::sequence_error;
  if (answer == Answer::nak_invalid) return wire::syndrome::invalid_request;
  if (answer == Answer::nak_access) return wire::syndrome::access_error;
  return wire::syndrome::operational_error;
}

mr::AtomicOp atomic_op_of(const Packet& request) {
  using Kind = mr::AtomicOp::Kind;
  switch (request.info().operation) {
    case Operation::fetch_add: return {Kind::fetch_add, request.operand};
    case Operation::compare_swap: return {Kind::compare_swap, request.operand, request.compare};
    default: return {Kind::store, load<uint64_t>(request.payload.data())};
  }
}

}  // namespace

void Responder::start() {
  expected_psn_ = settled_psn_ = unseen_psn_ = qp_.attributes.rq_psn;
  knows_first_psn_ = !qp_.leniency.resync;
  update_depth();
}

void Responder::reset() {
  msn_ = settled_msn_ = 0;
  told_ = Told::nothing;
  message_ = {};
  stop();
  receiver_.reset();
}

void Responder::on_request(const Packet& request, Burst& out, const Refusal* forced) {
  if (is_waiting_) [[unlikely]]
    return hold(request, forced, out);
  // Only the QP's own service comes here.
  const bool has_acks = request.info().carries(wire::has::acks);
  const bool is_datagram = !has_acks && qp_.type == QpType::ud;
  if (has_acks && !accept_reliable_psn(request, forced != nullptr, out)) return;
  if (!has_acks && !is_datagram && !accept_unreliable_psn(request, out)) return;
  if (forced != nullptr) return refuse(context_.incident(*forced, request), out);
  const auto refusal = is_datagram ? serve_datagram(request, out) : serve(request, out);
  if (refusal) return refuse(context_.incident(*refusal, request), out);
  if (!early_.is_empty()) [[unlikely]]
    serve_kept(out);
}

Objection Responder::serve(const Packet& request, Burst& out) {
  if (auto refusal = check_opcode_sequence(request, message_)) return refusal;
  if (request.info().carries(wire::has::xrceth)) {
    if (auto refusal = receiver_.choose_srq(request.srq, !message_.is_open(), out)) return refusal;
  }
  if (auto refusal = check_qp_rights(right_for(request.info().operation), qp_.attributes))
    return refusal;
  if (auto refusal = check_resources(request)) return refusal;
  if (auto refusal = check_padding(request)) return refusal;
  if (auto refusal = check_mtu(request, qp_.attributes.mtu)) return refusal;
  if (auto refusal = check_length(request, message_)) return refusal;
  switch (request.info().operation) {
    case Operation::send: return execute_send(request, out);
    case Operation::write: return execute_write(request, out);
    case Operation::read: return execute_read(request, out);
    case Operation::flush: return execute_flush(request, out);
    default: return execute_atomic(request, out);
  }
}

Objection Responder::check_resources(const Packet& request) {
  const wire::OpcodeInfo& info = request.info();
  if (needs_response(info.operation)) return responses_.check_depth();
  if (info.operation == Operation::send || info.carries(wire::has::immediate)) {
    return receiver_.acquire();
  }
  return std::nullopt;
}

Objection Responder::execute_send(const Packet& request, Burst& out) {
  const wire::OpcodeInfo& info = request.info();
  if (qp_.keys->has_on_demand_regions()) [[unlikely]] {
    const auto refusal =
        await_receive_pages(request, message_.received, request.payload.size(), out);
    if (refusal || is_waiting_) return refusal;
  }
  if (auto refusal = receiver_.place(message_.received, request.payload, info.is_last(),
                                     out.tag(request.id(), msn_), out)) {
    return refusal;
  }
  if (info.carries(wire::has::ieth)) {
    if (auto refusal = qp_.keys->invalidate(Rkey{request.immediate}, qp_.accessor()))
      return refusal;
  }
  advance(request, out);
  return std::nullopt;
}

Objection Responder::execute_write(const Packet& request, Burst& out) {
  const wire::OpcodeInfo& info = request.info();
  if (info.is_first()) {
    message_ = {.address = request.address, .rkey = request.rkey, .length = request.length};
  }
  // A Write of no bytes has its key ignored. Otherwise each packet checks all that is left, so
  // that nothing lands of a message that does not fit, or through a key that has gone.
  if (message_.length != 0) {
    mr::Place place;
    if (auto refusal = qp_.keys->check_remote(
            message_.rkey, qp_.accessor(), message_.address + message_.received,
            message_.length - message_.received, rights::remote_write, place)) {
      return refusal;
    }
    if (place.memory->is_on_demand()) [[unlikely]] {
      const size_t size = request.payload.size();
      const auto refusal =
          await_pages(request, place, size, message_.length - message_.received - size,
                      mr::Direction::write, out);
      if (refusal || is_waiting_) return refusal;
    }
    out.copies.write(place, request.payload, info.is_last(), stream_, out.tag(request.id(), msn_));
  }
  advance(request, out);
  return std::nullopt;
}

Objection Responder::execute_read(const Packet& request, Burst& out) {
  mr::Place place;
  if (request.length != 0) {
    if (auto refusal = qp_.keys->check_remote(request.rkey, qp_.accessor(), request.address,
                                              request.length, rights::remote_read, place)) {
      return refusal;
    }
    if (place.memory->is_on_demand()) [[unlikely]] {
      const auto refusal = await_pages(request, place, request.length, 0, mr::Direction::read, out);
      if (refusal || is_waiting_) return refusal;
    }
  }
  ++context_.counters.reads;
  advance_with_response(request, place, 0, out);
  return std::nullopt;
}

Objection Responder::execute_atomic(const Packet& request, Burst& out) {
  mr::Place place;
  if (auto refusal = qp_.keys->check_remote(request.rkey, qp_.accessor(), request.address, 8,
                                            right_for(request.info().operation), place)) {
    return refusal;
  }
  if (auto refusal = check_alignment(request)) return refusal;
  if (place.memory->is_on_demand()) [[unlikely]] {
    const auto refusal = await_pages(request, place, 8, 0, mr::Direction::write, out);
    if (refusal || is_waiting_) return refusal;
  }
  out.copies.flush();                       // An atomic sees every earlier write.
  if (stream_.failed) return std::nullopt;  // settle() goes back to before this request.
  uint64_t original = 0;
  if (!mr::apply(place, atomic_op_of(request), original)) return Refusal{Reason::memory_fault};
  ++context_.counters.atomics;
  advance_with_response(request, place, original, out);
  return std::nullopt;
}

// Copies that have run are visible to all, so only persistence takes more.
[[gnu::noinline]] Objection Responder::execute_flush(Packet request, Burst& out) {
  const wire::Feth feth = wire::Feth::of(request.immediate);
  if (auto refusal = check_feth(feth)) return refusal;
  if (auto refusal = check_qp_rights(feth.rights(), qp_.attributes)) return refusal;
  const auto length = feth.selectivity == wire::Feth::range
                          ? std::optional<uint64_t>(request.length)
                          : std::nullopt;
  std::optional<mr::Errand> persist;
  if (auto refusal = qp_.keys->check_flush(request.rkey, qp_.accessor(), request.address, length,
                                           feth.rights(), persist)) {
    return refusal;
  }
  out.copies.flush();
  if (stream_.failed) return std::nullopt;
  if (persist) {
    const auto refusal = await(request, *persist, out);
    if (refusal || is_waiting_) return refusal;
  }
  ++context_.counters.flushes;
  request.length = 0;  // It takes one PSN, whatever its range.
  advance_with_response(request, {}, 0, out);
  return std::nullopt;
}

// The first 40 bytes of a UD receive are for the IP header, which ends where they end.
Objection Responder::serve_datagram(const Packet& request, Burst& out) {
  static constexpr std::array<uint8_t, wire::grh_bytes - wire::ipv4_bytes> zeros{};
  if (auto refusal = check_opcode_sequence(request, message_)) return refusal;
  if (request.qkey != qp_.attributes.qkey) {
    return Refusal{
        .reason = Reason::qkey_mismatch, .expected = qp_.attributes.qkey, .actual = request.qkey};
  }
  if (auto refusal = check_padding(request)) return refusal;
  if (auto refusal = check_mtu(request, qp_.attributes.mtu)) return refusal;
  if (auto refusal = receiver_.acquire()) return refusal;

  const mr::CopyTag tag = out.tag(request.id(), msn_);
  const Bytes header = request.ip.first(request.ip.size() - request.ip_payload().size());
  const size_t gap = wire::grh_bytes - header.size();
  const size_t length = wire::grh_bytes + request.payload.size();
  if (auto refusal = receiver_.place(length, {}, false, tag, out)) return refusal;  // It all fits.
  if (qp_.keys->has_on_demand_regions()) [[unlikely]] {
    const auto refusal = await_receive_pages(request, 0, length, out);
    if (refusal || is_waiting_) return refusal;
  }
  if (auto refusal = receiver_.place(0, Bytes(zeros).first(gap), false, tag, out)) return refusal;
  if (auto refusal = receiver_.place(gap, header, false, tag, out)) return refusal;
  if (auto refusal = receiver_.place(wire::grh_bytes, request.payload, true, tag, out))
    return refusal;
  message_.received = wire::grh_bytes;
  advance(request, out);
  return std::nullopt;
}

// Moves past one packet of a Send or a Write.
void Responder::advance(const Packet& request, Burst& out) {
  const wire::OpcodeInfo& info = request.info();
  message_.operation = info.operation;
  message_.received += static_cast<uint32_t>(request.payload.size());
  if (info.is_last()) {
    const bool is_send = info.operation == Operation::send;
    if (is_send || info.carries(wire::has::immediate)) {
      receiver_.complete(request, message_.received, msn_, out);
    }
    ++(is_send ? context_.counters.sends : context_.counters.writes);
    message_ = {};
    msn_ = (msn_ + 1) & mask24;
  } else if (info.is_first()) {
    opening_psn_ = request.psn;
    opening_msn_ = msn_;
  }
  expected_psn_ = request.psn + 1;
  if (request.ack_request && info.carries(wire::has::acks)) {
    responses_.acknowledge(request.psn, wire::syndrome::ack, msn_, out);
  }
}

// Moves past a Read, an atomic or a Flush. Its response starts now, unless others wait for their
// turn.
void Responder::advance_with_response(const Packet& request, mr::Place place, uint64_t original,
                                      Burst& out) {
  msn_ = (msn_ + 1) & mask24;
  expected_psn_ = request.psn + packets_for(request.length, qp_.attributes.mtu);
  if (responses_.answer_at_once(request, msn_, place, original, out)) [[likely]]
    return;
  const bool waiting = responses_.owes();
  responses_.add(request, msn_, original);
  if (!waiting) take_turn(out);
}

[[gnu::flatten, gnu::noinline]] void Responder::take_turn(Burst& out) {
  if (const auto lapse = responses_.send(out)) {
    responses_.rewind_to(expected_psn_, lapse->psn);
    refuse(context_.incident(lapse->refusal, PacketId{wire::op::read_request, lapse->psn}), out);
  }
}

[[gnu::cold, gnu::noinline]] void Responder::refuse(Incident incident, Burst& out) {
  const Reason reason = incident.refusal.reason;
  // For a Send it is a fault of the receive, and not of the requester's rights.
  const bool lacks_receive_pages = reason == Reason::page_unmapped &&
                                   wire::info(incident.packet->opcode).operation == Operation::send;
  if (lacks_receive_pages) incident.answer = Answer::nak_operational;
  receiver_.fail(incident, msn_, out);
  if (!is_reliable(qp_.type)) {
    incident.answer = Answer::drop;
    message_ = {};
    if (reason == Reason::memory_fault || reason == Reason::memory_released ||
        reason == Reason::receive_invalid || lacks_receive_pages) {
      fail(incident);
    }
  } else if (incident.answer == Answer::rnr || incident.answer == Answer::nak_sequence) {
    // The requester goes back to the expected PSN. Until it does, later ones get no answer.
    const auto rnr = static_cast<uint8_t>(wire::syndrome::rnr | qp_.attributes.min_rnr_timer);
    const uint8_t syndrome = incident.answer == Answer::rnr ? rnr : syndrome_for(incident.answer);
    responses_.acknowledge(expected_psn_, syndrome, msn_, out);
    told_ = incident.answer == Answer::rnr ? Told::not_ready : Told::missing;
    latest_early_ = expected_psn_;
    // The wait for a receive may have no end, so nothing is kept through it.
    if (told_ == Told::not_ready) early_.clear();
  } else if (incident.answer != Answer::drop) {
    responses_.acknowledge(incident.packet->psn, syndrome_for(incident.answer), msn_, out);
    message_ = {};
    fail(incident);
  }
  if (incident.answer != Answer::drop) ++context_.counters.naks_sent;
  out.report(incident);
}

void Responder::fail(Incident& incident) {
  if (qp_.leniency.continue_on_error || qp_.state() == QpState::error) return;
  incident.fatal = true;
  qp_.fail({incident.refusal, incident.packet});
  // A fault of the receive itself shows in its completion; the rest raise this event.
  const Reason reason = incident.refusal.reason;
  if (reason == Reason::receive_too_small || reason == Reason::receive_invalid) return;
  qp_.observer->on_event(incident.answer == Answer::nak_access    ? AsyncEvent::qp_access_error
                         : incident.answer == Answer::nak_invalid ? AsyncEvent::qp_request_error
                                                                  : AsyncEvent::qp_fatal);
}

void Responder::settle(Burst& out) {
  WcStatus held = WcStatus::flushed;
  if (const auto failed = std::exchange(stream_.failed, std::nullopt)) {
    if (failed->message == msn_) held = WcStatus::local_protection;
    rewind(*failed, out);
  }
  settled_psn_ = expected_psn_;
  settled_msn_ = msn_;
  if (qp_.state() == QpState::error) {
    receiver_.flush(held, out);
    early_.clear();
    stop_waiting();
  }
  if (out.now >= deadline()) early_.clear();
  check_invariants();
}

void Responder::check_invariants() const {
  invariant(msn_ <= mask24, "the MSN has 24 bits");
  if (message_.is_open()) {
    invariant(uint64_t{expected_psn_.since(opening_psn_)} * qp_.attributes.mtu == message_.received,
              "the expected PSN has moved by one for each MTU of the open message");
    invariant(msn_ == opening_msn_, "the MSN stands still while a message is open");
    invariant(message_.operation != Operation::write || message_.received < message_.length,
              "an open Write is short of its DMA length");
  }
  invariant(early_.is_empty() || classify(early_.first().psn, expected_psn_) == PsnOrder::ahead,
            "the packets that are kept lie past a gap");
  responses_.check_invariants();
  receiver_.check_invariants();
}

// Goes back to the packet whose copy failed. A Read from an earlier burst takes back only this
// burst's work: what earlier ones executed stays executed.
void Responder::rewind(const mr::CopyTag& failed, Burst& out) {
  const bool earlier = classify(failed.psn, settled_psn_) == PsnOrder::duplicate;
  expected_psn_ = earlier ? settled_psn_ : failed.psn;
  msn_ = earlier ? settled_msn_ : static_cast<uint32_t>(failed.message);
  responses_.rewind_to(expected_psn_, failed.psn);
  refuse(context_.incident({Reason::memory_fault}, PacketId{failed.opcode, failed.psn}), out);
}

}  // namespace uroce::transport
