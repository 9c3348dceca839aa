#include "transport/requester/dropped_answers.hpp"

namespace uroce::transport {
namespace {

// Other reasons also befall a response that reaches the right QP late, or twice.
bool shows_wrong_qpn(Reason reason) {
  return reason == Reason::unknown_qpn || reason == Reason::response_unexpected ||
         reason == Reason::qp_not_ready || reason == Reason::transport_mismatch;
}

}  // namespace

void DroppedAnswers::note(const Incident& incident, Time now) {
  const Reason reason = incident.refusal.reason;
  if (!incident.packet || incident.outgoing || incident.answer != Answer::drop ||
      !wire::info(incident.packet->opcode).is_response() || reason == Reason::response_stale ||
      reason == Reason::keeping_full || reason == Reason::qp_in_error ||
      (!incident.qpn && reason != Reason::unknown_qpn)) {
    return;
  }
  const Qpn qpn = incident.qpn.value_or(static_cast<Qpn>(incident.refusal.actual));
  entries_[noted_++ % entries_.size()] = {{reason, *incident.packet, qpn, qpn}, incident.peer, now};
}

std::optional<DroppedAnswer> DroppedAnswers::meant_for(const QpContext& requester, Psn oldest,
                                                       uint64_t count, Time since) const {
  for (uint64_t age = 1; age <= std::min<uint64_t>(noted_, entries_.size()); ++age) {
    const Entry& entry = entries_[(noted_ - age) % entries_.size()];
    if (entry.time < since) break;
    DroppedAnswer answer = entry.answer;
    answer.due_qpn = requester.qp.qpn;
    if (answer.packet.psn.since(oldest) >= count) continue;
    if (answer.qpn == answer.due_qpn ||
        (shows_wrong_qpn(answer.reason) && entry.peer == requester.route.path().destination)) {
      return answer;
    }
  }
  return std::nullopt;
}

}  // namespace uroce::transport
