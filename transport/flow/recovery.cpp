#include "transport/flow/recovery.hpp"

#include <utility>

namespace uroce::transport {
namespace {

constexpr uint32_t endless_rnr_retries = 7;

}  // namespace

Objection Recovery::spend_retry(const char* heard, const Tuning& tuning) {
  if (heard != nullptr) stall_.heard = heard;
  if (stall_.retries >= attributes_.retry_count) {
    const auto timeout = ack_timeout(tuning) / std::chrono::milliseconds(1);
    return Refusal{.reason = Reason::retry_exceeded,
                   .expected = static_cast<uint64_t>(timeout),
                   .actual = stall_.retries + 1U,
                   .detail = raw(attributes_.dest_qpn),
                   .field = stall_.heard,
                   .length = stall_.stray};
  }
  ++stall_.retries;
  return std::nullopt;
}

Objection Recovery::spend_rnr_retry(Time wait_until) {
  const uint32_t allowed = attributes_.rnr_retry;
  if (allowed != endless_rnr_retries && stall_.rnr_retries >= allowed) {
    return Refusal{.reason = Reason::rnr_retry_exceeded, .actual = stall_.rnr_retries + 1U};
  }
  stall_.rnr_retries = std::min(stall_.rnr_retries + 1, endless_rnr_retries);
  stall_.retries = 0;  // The peer is alive.
  stall_.heard = "an RNR NAK, then nothing";
  waits_out_rnr_ = true;
  retry_at_ = wait_until;
  return std::nullopt;
}

Recovery::Expiry Recovery::expire(Time now) {
  if (retry_at_ > now) return Expiry::none;
  retry_at_ = never;
  return std::exchange(waits_out_rnr_, false) ? Expiry::rnr_wait : Expiry::ack_timeout;
}

}  // namespace uroce::transport
