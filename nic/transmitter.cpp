#include "nic/transmitter.hpp"

namespace uroce::nic {
namespace {

// A port that takes nothing for this long is as good as down. Its frames are dropped, so that
// their requests time out rather than wait for ever.
constexpr Duration longest_stall = std::chrono::seconds(1);
// An interface also refuses frames while other senders have filled its queue, which soon passes.
constexpr Duration longest_refusal = std::chrono::milliseconds(5);

}  // namespace

size_t Transmitter::transmit() {
  const size_t lanes = state_.wire != nullptr ? state_.mailbox.lanes.size() : 0;
  for (size_t i = 0; i < lanes; ++i) take_lane((turn_ + i) % lanes);
  size_t total = 0;
  while (!ring_.empty() && !state_.port.alone) {
    const size_t sent = push_out(ring_.front(batch_));
    if (sent == 0 && drop_refused()) continue;
    if (sent == 0) break;
    ring_.pop(sent);
    total += sent;
  }
  if (ring_.empty() || total != 0) {
    stuck_since_ = never;
  } else {
    stuck_since_ = std::min(stuck_since_, state_.device_now);
    if (link_is_down() || state_.device_now - stuck_since_ > longest_stall) drop_all();
  }
  // This pipeline's own lane is empty. On its turn, the room is left for its next pass.
  if (total != 0 && lanes != 0) take_lane(turn_ = (turn_ + 1) % lanes);
  return total;
}

void Transmitter::take_lane(size_t number) {
  auto& waiting = state_.mailbox.lanes[number].to_send;
  for (Frame frame; ring_.room() != 0 && waiting.pop(frame);) ring_.push(frame);
}

bool Transmitter::link_is_down() const {
  return state_.port.alone || (!state_.port.up && !state_.heard_since_port_state);
}

size_t Transmitter::push_out(std::span<const Frame> frames) {
  if (state_.wire == nullptr) {
    const unsigned sender = state_.index % state_.backplane.wires;
    state_.worker.pipelines_to_wake |= 1U << sender;
    Mailbox::Lane& lane = state_.backplane.mailboxes[sender].lanes[state_.index];
    return lane.to_send.push(frames.data(), frames.size());
  }
  const size_t sent = state_.wire->transmit(frames);
  count_frames(frames.first(sent), state_.counters.tx_frames, state_.counters.tx_bytes);
  return sent;
}

// A frame that the wire will never take must not hold up those behind it.
bool Transmitter::drop_refused() {
  if (state_.wire == nullptr || link_is_down() || !state_.wire->refused_frame()) return false;
  if (stuck_since_ > state_.device_now - longest_refusal) return false;
  const Frame& frame = ring_.front(1).front();
  state_.reporter.report(
      {.refusal = {.reason = Reason::link_refused, .actual = frame.length}, .outgoing = true});
  state_.worker.pool.free(frame);
  ring_.pop(1);
  return true;
}

void Transmitter::drop_all() {
  if (state_.wire != nullptr) state_.wire->withdraw();
  for (; !ring_.empty(); ring_.pop(1)) {
    state_.worker.pool.free(ring_.front(1));
    state_.reporter.report({.refusal = {Reason::link_down}, .outgoing = true});
  }
}

}  // namespace uroce::nic
