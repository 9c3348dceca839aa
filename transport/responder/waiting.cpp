// Requests that wait for an errand. They are held as they come, and served once it is over, so the
// requester sees only a delay.
#include "transport/responder/responder.hpp"

namespace uroce::transport {
namespace {

// A requester that still asks after this long has timed out, and has few retries to spend.
constexpr Duration patience = std::chrono::milliseconds(50);

}  // namespace

[[gnu::cold, gnu::noinline]] Objection Responder::await(wire::Packet request,
                                                        const mr::Errand& errand, Burst& out) {
  if (auto refusal = stall_.await(errand, request.psn, context_, out)) return refusal;
  is_waiting_ = stall_.is_on();
  if (!is_waiting_) return std::nullopt;
  waiting_since_ = out.now;
  if (const auto refusal = held_.push_front(request, out.kept))
    out.report(context_.incident(*refusal, request));
  return std::nullopt;
}

[[gnu::cold, gnu::noinline]] void Responder::hold(wire::Packet request, bool is_forced,
                                                  Burst& out) {
  if (is_reliable(qp_.type) && !qp_.leniency.resync) {
    const PsnOrder order = classify(request.psn, expected_psn_);
    if (order == PsnOrder::duplicate) return replay(request, out);
    if (order == PsnOrder::expected && out.now - waiting_since_ >= patience) {
      held_.clear();
      const auto waited = (out.now - waiting_since_) / std::chrono::milliseconds(1);
      const Refusal slow{.reason = Reason::memory_slow,
                         .actual = static_cast<uint64_t>(waited),
                         .field = stall_.is_for_pages() ? "pages" : "the disk"};
      return refuse(context_.incident(slow, request), out);
    }
    // A packet that a fault refuses must come again, to meet its refusal in its turn.
    if (told_ == Told::not_ready || is_forced) return;
  }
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
  stall_.forget();
  held_.clear();
}

}  // namespace uroce::transport
