#include "transport/burst.hpp"

#include <algorithm>
#include <utility>

#include "common/invariant.hpp"

namespace uroce::transport {
namespace {

constexpr size_t max_received = 256;
constexpr size_t worth_one_pass = 256;  // The payload from which the CRC also does the copy.

bool is_behind_failure(const mr::CopyStream& stream, uint32_t position) {
  return stream.failed && position >= stream.failed->position;
}

}  // namespace

Burst::Burst(Outlet& outlet, const Tuning& settings)
    : tuning(settings),
      outlet_(outlet),
      wants_icrc_{outlet.wants_icrc(wire::Reach::wire), outlet.wants_icrc(wire::Reach::local),
                  outlet.wants_icrc(wire::Reach::both)} {
  received_.reserve(max_received);
}

void Burst::cancel_frame() {
  copies.flush();  // Some may aim at its buffer.
  const Frame& frame = frames_[--frame_count_];
  const wire::Draft& draft = frame.draft;
  --frame.sender->counters.tx_packets;
  frame.sender->counters.tx_bytes -= draft.payload_bytes();
  outlet_.discard(frame);
}

void Burst::seal_for_rxe() {
  Frame& frame = frames_[frame_count_ - 1];
  wire::seal_as_rxe_flush(frame.draft.ip(), tuning.crc);
  frame.icrc = wire::Icrc::for_rxe;
}

void Burst::read_payload(mr::Place from, size_t bytes, mr::CopyStream& stream,
                         const mr::CopyTag& tag) {
  Frame& frame = frames_[frame_count_ - 1];
  if (bytes < worth_one_pass || !from.memory->is_plain() || !wants_icrc(frame)) {
    return copies.read(from, {frame.draft.payload(), bytes}, stream, tag);
  }
  copies.flush();
  wire::fill_and_seal(frame.draft.ip(), {reinterpret_cast<const uint8_t*>(from.address), bytes},
                      tuning.crc);
  frame.icrc = wire::Icrc::unchecked;
}

[[gnu::noinline]] void Burst::complete_receive(QpContext& context, const mr::CopyStream& stream,
                                               uint64_t message, const Completion& completion,
                                               bool solicited) {
  if (received_.size() == max_received) settle_receives();
  received_.push_back({&context, &stream, ++position_, message, completion, solicited});
}

void Burst::settle_receives() {
  copies.flush();
  post_received();
}

void Burst::post(QpContext& context, qp::CompletionQueue& cq, const Completion& completion,
                 bool solicited) {
  if (cq.post(completion, solicited) || context.qp.state() == QpState::error) return;
  Incident incident = context.incident({.reason = Reason::cq_overflow, .expected = cq.capacity()});
  incident.fatal = true;
  report(incident);
  context.qp.fail({incident.refusal});
  context.qp.observer->on_event(AsyncEvent::qp_fatal);
}

void Burst::post_receive(QpContext& context, const Completion& completion, bool solicited) {
  context.qp.receives->retire();
  post(context, *context.qp.receive_cq, completion, solicited);
}

void Burst::post_received() {
  for (Received& entry : received_) {
    if (is_behind_failure(*entry.stream, entry.position)) {
      const bool own_copy = entry.message == entry.stream->failed->message;
      entry.completion.status = own_copy ? WcStatus::local_protection : WcStatus::flushed;
    }
    post_receive(*entry.context, entry.completion, entry.solicited);
  }
  received_.clear();
}

void Burst::commit() {
  copies.flush();
  kept.recycle();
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
  invariant(frame_count_ <= max_frames && frame_count_ <= position_,
            "each frame of a burst has a slot and a position");
  invariant(copies.is_empty(), "a burst's copies are done before its frames leave");
  invariant(received_.empty(), "a burst's receives complete before its frames leave");
  position_ = 0;
  const auto frames = std::span(frames_).first(std::exchange(frame_count_, 0));
  for (Frame& frame : frames) {
    if (frame.icrc != wire::Icrc::missing || !wants_icrc(frame)) continue;
    wire::seal(frame.draft.ip(), tuning.crc);
    frame.icrc = wire::Icrc::unchecked;
  }
  if (!frames.empty()) outlet_.send(frames);
}

}  // namespace uroce::transport
