// Requests that wait for an errand. They are held as they come, and served once it is over, so the
// requester sees only a delay.
#include "transport/responder/responder.hpp"

#include "mr/on_demand_memory.hpp"

namespace uroce::transport {

Objection Responder::await_pages(const wire::Packet& request, mr::Place place, uint64_t length,
                                 uint64_t ahead, mr::Direction direction, Burst& out) {
  const auto errand = mr::missing_pages(place, length, ahead, direction);
  return errand ? await(request, *errand, out) : std::nullopt;
}

Objection Responder::await_receive_pages(const wire::Packet& request, uint64_t offset,
                                         size_t length, Burst& out) {
  const auto errand = receiver_.missing_pages(offset, length, request.info().is_last());
  return errand ? await(request, *errand, out) : std::nullopt;
}

[[gnu::cold, gnu::noinline]] Objection Responder::await(wire::Packet request,
                                                        const mr::Errand& errand, Burst& out) {
  if (auto refusal = stall_.await(errand, request.psn, context_, out)) return refusal;
  is_waiting_ = stall_.is_on();
  if (!is_waiting_) return std::nullopt;
  if (!wait_ || wait_->psn != request.psn) wait_ = {request.psn, out.now};
  if (const auto refusal = held_.push_front(request, out.kept))
    out.report(context_.incident(*refusal, request));
  return std::nullopt;
}

// A requester that asks again after a while has timed out. An RNR NAK saves its retries, but fails
// it at once if it allows none. Its limits are taken to be this QP's own.
bool Responder::is_out_of_patience(Time now) {
  constexpr uint8_t for_ever = 7, most_repeats = 5;
  if (now - wait_->since < std::chrono::milliseconds(50)) return false;
  const qp::Attributes& own = qp_.attributes;
  return own.rnr_retry == for_ever || ++wait_->repeats >= std::min(own.retry_count, most_repeats);
}

[[gnu::cold, gnu::noinline]] void Responder::hold(wire::Packet request, const Refusal* forced,
                                                  Burst& out) {
  const auto drop = [&](Incident incident) {
    incident.answer = Answer::drop;
    out.report(incident);
  };
  if (is_reliable(qp_.type) && !qp_.leniency.resync) {
    const PsnOrder order = classify(request.psn, expected_psn_);
    if (order == PsnOrder::duplicate) return replay(request, out);
    if (order == PsnOrder::expected && is_out_of_patience(out.now)) {
      held_.clear();
      const auto waited = (out.now - wait_->since) / std::chrono::milliseconds(1);
      const Refusal slow{.reason = Reason::memory_slow,
                         .actual = static_cast<uint64_t>(waited),
                         .field = stall_.is_for_pages() ? "pages" : "the disk"};
      return refuse(context_.incident(slow, request), out);
    }
    if (told_ == Told::not_ready) return drop(early_incident(request));
  }
  // On RC it comes again, to meet its refusal in its turn.
  if (forced != nullptr) return drop(context_.incident(*forced, request));
  if (const auto refusal = held_.push_back(request, out.kept))
    out.report(context_.incident(*refusal, request));
}

void Responder::resume(Burst& out) {
  if (!is_waiting_ || stall_.is_on()) return;
  is_waiting_ = false;
  while (!is_waiting_ && !held_.is_empty() && qp_.can_receive()) on_request(held_.pop(), out);
}

void Responder::stop_waiting() {
  is_waiting_ = false;
  wait_.reset();
  stall_.forget();
  held_.clear();
}

}  // namespace uroce::transport
