// The order of requests: PSNs that are expected, duplicates, gaps, and what is kept after a gap.
#include "transport/responder/responder.hpp"

namespace uroce::transport {
namespace {

using wire::Operation;
using wire::Packet;

Refusal about_psn(Reason reason, Psn expected, const Packet& request) {
  return {.reason = reason, .expected = expected.value(), .actual = request.psn.value()};
}

}  // namespace

bool Responder::accept_reliable_psn(const Packet& request, bool is_forced, Burst& out) {
  if (qp_.leniency.resync) {
    if (request.psn == expected_psn_) [[likely]] {
      unseen_psn_ = request.psn + 1;
      knows_first_psn_ = true;
    } else {
      // A Read takes a PSN for each of its responses.
      if (classify(expected_psn_, unseen_psn_) == PsnOrder::ahead) unseen_psn_ = expected_psn_;
      const Psn unseen = unseen_psn_;
      if (const uint32_t missing = count_missing(request.psn))
        report_loss(about_psn(Reason::packets_missing, unseen, request), missing, request, out);
      out.report(
          context_.incident(about_psn(Reason::psn_resynced, expected_psn_, request), request));
      expected_psn_ = settled_psn_ = request.psn;
      message_ = {};
    }
    if (request.info().is_first()) message_ = {};
  }
  switch (classify(request.psn, expected_psn_)) {
    case PsnOrder::duplicate: replay(request, out); return false;
    case PsnOrder::ahead: on_early(request, is_forced, out); return false;
    case PsnOrder::expected: break;
  }
  told_ = Told::nothing;
  return true;
}

// UC follows any PSN. A gap costs the open message, and the next FIRST or ONLY starts afresh.
bool Responder::accept_unreliable_psn(const Packet& request, Burst& out) {
  const bool first = request.info().is_first();
  const Psn unseen = unseen_psn_;
  const uint32_t missing = count_missing(request.psn);
  const bool broken = request.psn != expected_psn_ && (message_.is_open() || !first);
  if (missing != 0 || broken || (first && message_.is_open())) [[unlikely]] {
    report_loss(about_psn(Reason::message_lost, missing != 0 ? unseen : expected_psn_, request),
                missing, request, out);
    message_ = {};
  }
  if (broken && !first) return false;
  expected_psn_ = request.psn;
  return true;
}

// The packets that should have come just before this one. A packet that comes late, or twice,
// moves nothing; two in a row, or one from far off, are a sender that has started again.
uint32_t Responder::count_missing(Psn psn) {
  if (!std::exchange(knows_first_psn_, true)) unseen_psn_ = psn;
  const uint32_t ahead = psn.since(unseen_psn_);
  const bool is_late = ahead != 0 && unseen_psn_.since(psn) <= far_psns;
  if (!is_late || psn == expected_psn_) unseen_psn_ = psn + 1;
  return ahead <= far_psns && psn != expected_psn_ ? ahead : 0;
}

void Responder::report_loss(Refusal refusal, uint32_t missing, const Packet& next, Burst& out) {
  refusal.detail = missing;
  Incident incident = context_.incident(refusal, next);
  incident.count = std::max(missing, 1U);
  context_.counters.lost_packets += missing;
  out.report(incident);
}

[[gnu::cold, gnu::noinline]] void Responder::replay(Packet request, Burst& out) {
  const bool is_fetch = needs_response(request.info().operation);
  if (request.info().operation == Operation::flush) request.length = 0;
  const bool saved = is_fetch && responses_.replay(request, msn_, is_selective(out));
  latest_early_ = expected_psn_;
  if (keeps_packets(out)) told_ = Told::nothing;  // The requester has gone back to before the gap.
  if (saved) take_turn(out);
  if (!is_fetch) responses_.acknowledge_duplicate(expected_psn_, msn_, out);

  const Reason usual = is_fetch && !saved ? Reason::psn_already_used : Reason::psn_duplicate;
  Incident incident = context_.incident(about_psn(usual, expected_psn_, request), request);
  if (!saved && expected_psn_.since(request.psn) > far_psns) {
    incident.refusal.reason = Reason::psn_far_behind;
  } else if (!saved && is_before_first(request.psn)) {
    incident.refusal.reason = Reason::psn_before_first;
    incident.refusal.detail = qp_.attributes.rq_psn.value();
  }
  out.report(incident);
}

// Each PSN is one packet in or out, so with fewer packets than this the PSNs have not wrapped.
bool Responder::is_before_first(Psn psn) const {
  return context_.counters.rx_packets + context_.counters.tx_packets <= mask24 &&
         expected_psn_.since(psn) > expected_psn_.since(qp_.attributes.rq_psn);
}

Incident Responder::early_incident(const Packet& request) {
  const bool is_far = request.psn.since(expected_psn_) > far_psns;
  const Reason reason = is_far ? Reason::psn_far_ahead : Reason::psn_ahead;
  return context_.incident(about_psn(reason, expected_psn_, request), request);
}

// A gap gets one NAK. Where packets are kept, it gets another each time that the requester is seen
// to go back and still not fill it.
[[gnu::noinline]] void Responder::on_early(Packet request, bool is_forced, Burst& out) {
  ++context_.counters.early_requests;
  renew_keeping(out);
  const bool keeps = keeps_packets(out) && request.psn.since(expected_psn_) <= far_psns;
  const bool went_back = keeps && classify(request.psn, latest_early_) != PsnOrder::ahead;
  // A packet that a fault refuses must come again, to meet its refusal in its turn.
  const bool tries = keeps && !is_forced;
  const Objection unkept = tries ? early_.keep(request, expected_psn_, out.kept) : std::nullopt;
  if (told_ == Told::nothing || went_back) {
    refuse(early_incident(request), out);
  } else if (tries) {
    out.report(context_.incident(unkept.value_or(Refusal{Reason::packet_kept}), request));
  } else {
    Incident incident = early_incident(request);
    incident.answer = Answer::drop;
    refuse(incident, out);
  }
  if (keeps) latest_early_ = request.psn;
}

// A requester that has waited out its timeout sends all again. Or it gives up, and may be reset and
// use the same PSNs for other work. So what is kept is forgotten after a shorter silence. The
// requester's timeout is taken to be this QP's own.
void Responder::renew_keeping(const Burst& out) {
  constexpr uint8_t usual_timeout = 14;
  constexpr uint8_t longest_timeout = 20;
  if (out.now >= keeps_until_) early_.clear();
  const uint8_t own = qp_.attributes.timeout;
  const Duration timeout = ib_timeout(own == 0 ? usual_timeout : std::min(own, longest_timeout));
  keeps_until_ = out.now + std::max(timeout, out.tuning.least_ack_timeout) * 3 / 4;
}

// Executes what waited for the packet that has just come. One answer covers it all. If nothing
// did, the rest of the gap may be on its way, and the next early packet draws the NAK.
[[gnu::flatten, gnu::noinline]] void Responder::serve_kept(Burst& out) {
  renew_keeping(out);
  const Psn first = expected_psn_;
  const auto refuse_kept = [&](Incident incident) {
    incident.is_of_kept_packet = true;
    refuse(incident, out);
  };
  bool owes_ack = false;
  while (Packet* request = is_waiting_ ? nullptr : early_.take(expected_psn_)) {
    if (stream_.failed || qp_.state() == QpState::error) return early_.clear();
    const bool asks = std::exchange(request->ack_request, false);
    if (const auto refusal = serve(*request, out))
      return refuse_kept(context_.incident(*refusal, *request));
    if (!is_waiting_) {
      owes_ack = !needs_response(request->info().operation) && (owes_ack || asks);
    } else if (!held_.is_empty() && held_.first().psn == request->psn) {
      held_.first().ack_request = asks;
    }
  }
  if (stream_.failed || qp_.state() == QpState::error) return early_.clear();
  if (!early_.is_empty() && expected_psn_ != first && !is_waiting_)
    return refuse_kept(early_incident(early_.first()));
  if (owes_ack) responses_.acknowledge(expected_psn_.previous(), wire::syndrome::ack, msn_, out);
}

}  // namespace uroce::transport
