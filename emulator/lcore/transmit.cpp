// An lcore's way out: to the port through its TX ring, or back in through its loop.
#include "emulator/lcore/lcore.hpp"

namespace uroce::emulator {
namespace {

using dpdk::Pool;
using wire::Reach;

// A port that takes nothing for this long is as good as down. Its frames are dropped, so that
// their requests time out rather than wait for ever.
constexpr Duration longest_stall = std::chrono::seconds(1);
// An interface also refuses frames while other senders have filled its queue, which soon passes.
constexpr Duration longest_refusal = std::chrono::milliseconds(5);
// The kernel tells a socket's watcher of each frame that has left. From this many on, that costs
// more than not watching until the next sleep.
constexpr size_t long_burst = 32;

}  // namespace

bool Lcore::has_room(Reach reach) const {
  return (reach == Reach::local || tx_ring_.room() != 0) &&
         (reach == Reach::wire || loop_ring_.room() != 0);
}

[[gnu::flatten]] uint8_t* Lcore::take_buffer(Reach reach) {
  if (spare_.empty()) [[unlikely]] {
    spare_.resize(Pool::max_burst / 2);
    if (!fabric_.pool.take(spare_)) spare_.clear();
  }
  if (spare_.empty() || !has_room(reach)) [[unlikely]] {
    if (!std::exchange(paused_, true)) ++counters_.tx_pauses;
    return nullptr;
  }
  if (reach != Reach::local) tx_ring_.reserve();
  if (reach != Reach::wire) loop_ring_.reserve();
  uint8_t* buffer = spare_.back();
  spare_.pop_back();
  return buffer;
}

void Lcore::unreserve(Reach reach) {
  if (reach != Reach::local) tx_ring_.unreserve();
  if (reach != Reach::wire) loop_ring_.unreserve();
}

void Lcore::discard(const transport::Frame& frame) {
  unreserve(frame.reach);
  spare_.push_back(frame.draft.data);
}

[[gnu::flatten]] void Lcore::send(std::span<const transport::Frame> frames) {
  for (const transport::Frame& frame : frames) {
    const wire::Draft& draft = frame.draft;
    // The kernel would drop such a frame, and count it as sent.
    if (draft.ip().size() > port_.link_mtu) {
      Incident incident = frame.channel->incident(
          {Reason::exceeds_link_mtu, port_.link_mtu, draft.ip().size(), 0, "outgoing"},
          PacketId{draft.opcode(), draft.psn()});
      incident.outgoing = true;
      report(incident);
      discard(frame);
      continue;
    }
    unreserve(frame.reach);
    const dpdk::Buffer buffer = fabric_.pool.handle(draft.data, draft.length);
    if (hooked_) [[unlikely]] {
      hook_outgoing(buffer, frame.reach, {frame.channel->qp.owner, frame.channel->qp.qpn});
    } else {
      enqueue(buffer, frame.reach);
    }
  }
}

void Lcore::send_frame(Bytes frame, Reach reach, const Owner& owner) {
  const dpdk::Buffer buffer = has_room(reach) ? fabric_.pool.copy(frame) : dpdk::Buffer{};
  if (buffer.mbuf != nullptr)
    return hooked_ ? hook_outgoing(buffer, reach, {owner, gsi_qpn}) : enqueue(buffer, reach);
  report_full("transmit", owner);
}

// There is room for it.
void Lcore::enqueue(const dpdk::Buffer& frame, Reach reach) {
  if (reach != Reach::local) {
    const dpdk::Buffer outgoing = reach == Reach::both ? fabric_.pool.copy(frame.bytes()) : frame;
    if (outgoing.mbuf != nullptr) {
      tx_ring_.push(outgoing);
    } else {
      report_full("transmit");
    }
  }
  if (reach != Reach::wire) {
    ++counters_.looped_frames;
    counters_.looped_bytes += frame.length;
    loop_ring_.push(frame);
  }
}

size_t Lcore::transmit() {
  if (has_queue_ && lcores_ > 1) {
    for (Mailbox::Lane& lane : mailbox_.lanes) {
      for (dpdk::Buffer frame; tx_ring_.room() != 0 && lane.to_send.pop(frame);)
        tx_ring_.push(frame);
    }
  }
  size_t total = 0;
  while (!tx_ring_.empty()) {
    const size_t sent = push_out(tx_ring_.front());
    if (sent == 0 && drop_refused()) continue;
    if (sent == 0) break;
    tx_ring_.pop(sent);
    total += sent;
  }
  if (tx_ring_.empty() || total != 0) {
    tx_stuck_since_ = never;
  } else {
    tx_stuck_since_ = std::min(tx_stuck_since_, now_);
    if (link_is_down() || now_ - tx_stuck_since_ > longest_stall) drop_unsendable();
  }
  return total;
}

// The control thread looks at the link only now and then, so frames may come before it is up.
bool Lcore::link_is_down() const {
  return fabric_.port == nullptr || (!port_.up && !heard_since_port_state_);
}

size_t Lcore::push_out(std::span<const dpdk::Buffer> frames) {
  if (fabric_.port == nullptr) return 0;
  if (!has_queue_) {
    const unsigned sender = index_ % fabric_.port->queues();
    lcores_to_wake_ |= 1U << sender;
    return fabric_.mailboxes[sender].lanes[index_].to_send.push(frames.data(), frames.size());
  }
  if (frames.size() >= long_burst && link_ == nullptr) watch_port(false);
  const size_t sent = fabric_.port->transmit(index_, frames);
  if (link_ != nullptr && sent != 0) link_->ring_peer();
  counters_.tx_frames += sent;
  for (const dpdk::Buffer& frame : frames.first(sent)) counters_.tx_bytes += frame.length;
  return sent;
}

// A frame that the port will never take must not hold up those behind it.
bool Lcore::drop_refused() {
  if (!has_queue_ || link_is_down() || !fabric_.port->refused_frame()) return false;
  if (tx_stuck_since_ > now_ - longest_refusal) return false;
  const dpdk::Buffer& frame = tx_ring_.front(1).front();
  report({.refusal = {.reason = Reason::link_refused, .actual = frame.length}, .outgoing = true});
  Pool::free(frame);
  tx_ring_.pop(1);
  return true;
}

void Lcore::drop_unsendable() {
  while (!tx_ring_.empty()) {
    Pool::free(tx_ring_.front(1));
    tx_ring_.pop(1);
    report({.refusal = {Reason::link_down}, .outgoing = true});
  }
}

}  // namespace uroce::emulator
