#include "emulator/device/unread_completions.hpp"

namespace uroce::emulator {
namespace {

bool has_unread_success(const transport::Endpoint* endpoint) {
  if (endpoint == nullptr) return false;
  const qp::QueuePair& qp = endpoint->qp;
  const auto holds = [&](const qp::CompletionQueue* cq) {
    return cq != nullptr && cq->holds_recent_success(qp.qpn);
  };
  return holds(qp.receive_cq) || (qp.send_cq != qp.receive_cq && holds(qp.send_cq));
}

}  // namespace

void UnreadCompletions::look(const Wait& wait) {
  const auto lcore = host_.nic().directory().pipeline_of(wait.qpn);
  if (!lcore || current_time() >= wait.since + longest_wait) return wait.done();
  const auto unread = std::make_shared<bool>();
  host_.on_lcore(
      *lcore,
      [unread, qpn = wait.qpn](transport::Engine& engine) {
        *unread = has_unread_success(engine.find(qpn));
      },
      [this, unread, wait] { *unread ? look_again_later(wait) : wait.done(); });
}

// Polling makes no call, so the CQs are looked at, less and less often.
void UnreadCompletions::look_again_later(Wait wait) {
  const Time now = current_time();
  const Duration pause = std::max<Duration>(now - wait.since, std::chrono::milliseconds(1));
  const Time next = std::min(now + pause, wait.since + longest_wait);
  paused_.emplace(next, std::move(wait));
  set_timer();
}

void UnreadCompletions::set_timer() {
  if (paused_.empty()) return;
  timer_.at(paused_.begin()->first, [this] {
    while (!paused_.empty() && paused_.begin()->first <= current_time())
      look(paused_.extract(paused_.begin()).mapped());
    set_timer();
  });
}

}  // namespace uroce::emulator
