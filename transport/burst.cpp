#include "transport/burst.hpp"

#include <algorithm>
#include <utility>

#include "transport/wire/icrc.hpp"

namespace uroce::transport {
namespace {

constexpr size_t max_received = 256;
constexpr size_t worth_one_pass = 256;  // The payload from which the CRC also does the copy.

bool is_behind_failure(const mr::CopyStream& stream, uint32_t position) {
  return stream.failed && position >= stream.failed->position;
}

}  // namespace

Burst::Burst(Outlet& outlet) : outlet_(outlet) { received_.reserve(max_received); }

void Burst::cancel_frame() {
  copies.flush();  // Some may aim at its buffer.
  outlet_.discard(frames_[--frame_count_]);
}

void Burst::read_payload(mr::Place from, size_t bytes, mr::CopyStream& stream,
                         const mr::CopyTag& tag) {
  Frame& frame = frames_[frame_count_ - 1];
  if (bytes < worth_one_pass || !from.memory->is_plain()) {
    return copies.read(from, {frame.draft.payload(), bytes}, stream, tag);
  }
  copies.flush();
  wire::fill_and_seal(frame.draft.ip(), {reinterpret_cast<const uint8_t*>(from.address), bytes});
  frame.sealed = true;
}

[[gnu::noinline]] void Burst::complete_receive(Channel& channel, const mr::CopyStream& stream,
                                               uint64_t message, const Completion& completion,
                                               bool solicited) {
  if (received_.size() == max_received) {
    copies.flush();
    post_received();
  }
  received_.push_back({&channel, &stream, ++position_, message, completion, solicited});
}

void Burst::post(Channel& channel, qp::CompletionQueue& cq, const Completion& completion,
                 bool solicited) {
  if (cq.post(completion, solicited) || channel.qp.state() == QpState::error) return;
  Incident incident = channel.incident({Reason::cq_overflow, cq.capacity()});
  incident.fatal = true;
  report(incident);
  channel.qp.fail({incident.refusal});
  channel.qp.observer->on_event(AsyncEvent::qp_fatal);
}

void Burst::post_receive(Channel& channel, const Completion& completion, bool solicited) {
  channel.qp.receives->retire();
  post(channel, *channel.qp.receive_cq, completion, solicited);
}

void Burst::post_received() {
  for (Received& entry : received_) {
    if (is_behind_failure(*entry.stream, entry.position)) {
      const bool own_copy = entry.message == entry.stream->failed->message;
      entry.completion.status = own_copy ? WcStatus::local_protection : WcStatus::flushed;
    }
    post_receive(*entry.channel, entry.completion, entry.solicited);
  }
  received_.clear();
}

void Burst::commit() {
  copies.flush();
  const auto is_lost = [&](const Frame& frame) {
    if (!is_behind_failure(*frame.stream, frame.position)) return false;
    outlet_.discard(frame);
    return true;
  };
  Frame* const first = frames_.data();
  frame_count_ = std::remove_if(first, first + frame_count_, is_lost) - first;
  post_received();
}

void Burst::send() {
  position_ = 0;
  const auto frames = std::span(frames_).first(std::exchange(frame_count_, 0));
  for (const Frame& frame : frames) {
    if (!frame.sealed) wire::seal(frame.draft.ip());
  }
  if (!frames.empty()) outlet_.send(frames);
}

}  // namespace uroce::transport
