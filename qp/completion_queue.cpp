#include "qp/completion_queue.hpp"

#include <utility>

#include "common/bytes.hpp"

namespace uroce::qp {

bool CompletionQueue::post(const Completion& completion, bool solicited) {
  if (overflowed_) return false;
  if (ring_.unread() == capacity()) {
    overflowed_ = true;
    observer_.on_event(AsyncEvent::cq_error);
    return false;
  }
  store(ring_.slot(), completion);
  if (is_stamped_) [[unlikely]]
    store(ring_.slot() + sizeof completion, observer_.timestamp());
  ring_.produce();
  unannounced_ = true;
  urgent_ |= solicited || completion.status != WcStatus::success;
  return true;
}

void CompletionQueue::announce() {
  if (std::exchange(unannounced_, false)) observer_.on_completions(std::exchange(urgent_, false));
}

bool CompletionQueue::holds_recent_success(Qpn qpn) const {
  const uint32_t recent = std::min(ring_.unread(), 4096U);
  for (uint32_t back = 1; back <= recent; ++back) {
    const auto completion = load<Completion>(ring_.slot(-back));
    if (completion.qpn == qpn && completion.status == WcStatus::success) return true;
  }
  return false;
}

bool CompletionQueue::resize(Ring ring, uint32_t entries) {
  const uint32_t unread = ring_.unread();
  if (unread > entries) return false;
  for (uint32_t i = 0; i < unread; ++i) {
    std::memcpy(ring.slot(i), ring_.slot(i - unread), ring.shape().slot_bytes);
  }
  ring.produce(unread);
  ring_ = ring;
  return true;
}

}  // namespace uroce::qp
