#include "emulator/targets/instance.hpp"

#include "common/values.hpp"

namespace uroce::emulator {
namespace {

constexpr uint32_t peers_handle = 1;

Mapping memory_for_receives(const QpConfig& config, size_t bytes) {
  try {
    return bytes != 0 ? Mapping(bytes) : Mapping();
  } catch (const std::system_error&) {
    throw UsageError(config.origin, "this machine cannot give the QP " + size_text(bytes) +
                                        " for its messages: lower recv_depth or recv_size");
  }
}

std::unique_ptr<qp::OwnQueues> queues_for(const QpConfig& config, Pd pd, qp::Observer& observer) {
  if (!config.can_post && config.recv_depth == 0) return nullptr;
  const uint32_t sends = std::max<uint32_t>(31, config.attributes.max_rd_atomic);
  return std::make_unique<qp::OwnQueues>(config.can_post ? sends : 0, config.recv_depth, pd,
                                         observer);
}

}  // namespace

QpInstance::QpInstance(const QpConfig& config, const qp::Setup& setup, Bell& bell)
    : bell_(bell),
      receive_depth_(config.recv_depth),
      receive_bytes_(config.recv_size +
                     (config.type == QpType::ud ? uint32_t{wire::grh_bytes} : 0)),
      receive_memory_(memory_for_receives(config, size_t{receive_depth_} * receive_bytes_)),
      queues_(queues_for(config, setup.pd, *this)),
      endpoint_(with_queues(setup), &addresses_) {}

qp::Setup QpInstance::with_queues(qp::Setup setup) {
  setup.observer = this;
  return queues_ ? queues_->attached_to(setup) : setup;
}

void QpInstance::on_state(QpState state) {
  if (state != QpState::error || has_failed_) return;
  cause_ = endpoint_.qp.cause();
  has_failed_ = true;
  bell_.ring();
}

std::optional<Cause> QpInstance::failure() const { return has_failed_ ? cause_ : std::nullopt; }

void QpInstance::aim(transport::Engine& engine, const wire::Path& path) {
  engine.set_path(endpoint_, path);
  addresses_[peers_handle] = {endpoint_.qp.pd, engine.route_along(path)};
}

bool QpInstance::post_more(const std::shared_ptr<Post>& post) {
  constexpr size_t most_bytes = 1U << 20;  // Of answers that wait, beyond the first.
  const uint64_t before = post->unposted;
  if (endpoint_.qp.type == QpType::ud) post->request.datagram.address_handle = peers_handle;
  while (post->unposted != 0 &&
         (post->in_flight + post->outcomes.size()) * post->answer_bytes <= most_bytes) {
    Sending& next = sending_.emplace_back(Sending{post, std::vector<uint8_t>(post->answer_bytes)});
    if (!queues_->post_send(post->request, next.answer.empty() ? post->data : next.answer)) {
      sending_.pop_back();
      break;
    }
    --post->unposted;
    ++post->in_flight;
  }
  return post->unposted != before;
}

void QpInstance::collect_sends() {
  while (const auto completion = queues_->poll_send()) {
    Sending& done = sending_.front();
    --done.post->in_flight;
    done.post->outcomes.push_back({*completion, std::move(done.answer)});
    sending_.pop_front();
  }
}

// Receives complete in order, so their buffers take turns.
MutableBytes QpInstance::receive_buffer(uint64_t number) const {
  return {receive_memory_.data() + number % receive_depth_ * receive_bytes_, receive_bytes_};
}

void QpInstance::offer_receives(size_t count) {
  while (receives_posted_ - receives_collected_ < count &&
         queues_->post_receive(0, receive_buffer(receives_posted_)))
    ++receives_posted_;
}

void QpInstance::collect_receives(std::deque<Outcome>& messages) {
  if (!queues_) return;
  while (const auto completion = queues_->poll_receive()) {
    const uint8_t* const bytes = receive_buffer(receives_collected_++).data();
    if (completion->status == WcStatus::flushed) continue;
    const bool has_bytes =
        completion->status == WcStatus::success && completion->opcode == WcOpcode::receive;
    messages.push_back({*completion, {bytes, bytes + (has_bytes ? completion->length : 0)}});
  }
}

}  // namespace uroce::emulator
