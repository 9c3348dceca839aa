#include "nic/pipeline.hpp"

namespace uroce::nic {

Pipeline::Pipeline(const Setup& setup)
    : state_{setup.backplane, setup.index, setup.worker, setup.wire},
      transmitter_(state_, setup.first_wire.is_internal()),
      egress_(state_, engine_, transmitter_.ring(), loop_ring_, setup.first_wire),
      engine_(egress_, setup.windows, setup.index, setup.tuning),
      ingress_(state_, engine_, setup.tuning.crc, setup.first_wire.is_internal()) {
  if (setup.wire != nullptr)
    setup.wire->report = [this](const Incident& drop) { state_.reporter.report(drop); };
}

bool Pipeline::pass(Time now) {
  state_.now = now;
  state_.device_now = engine_.tuning().time_scale.on_device(now);
  state_.paused = false;
  state_.admits_at = never;
  egress_.begin();
  engine_.begin(state_.device_now);
  size_t frames = receive();
  frames += engine_.finish(egress_.is_paced());
  // A program may be waiting on a lone request that loops back, and then on its answer.
  for (int hops = 0; hops < 2 && loop_ring_.size() == 1 && ingress_.has_room(); ++hops) {
    frames += receive_looped();
    frames += engine_.finish(egress_.is_paced());
  }
  frames += transmitter_.transmit();
  state_.worker.stock.recycle();
  state_.worker.pipelines_to_wake |= engine_.take_callees();
  return frames != 0 || (engine_.is_busy() && !state_.paused && !waits_for_link());
}

size_t Pipeline::receive() {
  size_t total = 0;
  if (state_.worker.faults.next_release() <= state_.now) [[unlikely]] {
    egress_.release_held();
    total += ingress_.release_held();
  }
  for (Mailbox::Lane& lane : state_.mailbox.lanes) {
    const size_t count = lane.received.pop(arrived_.data(), arrived_.size());
    if (count != 0) ingress_.take(std::span(arrived_).first(count));
    total += count;
  }
  if (!ingress_.has_room()) {
    state_.paused = true;
    return total;
  }
  for (size_t bursts = 1;; ++bursts) {
    const size_t count = receive_from_wire();
    total += count;
    if (count < max_burst || bursts == state_.wire->bursts_at_once() || !ingress_.has_room()) break;
  }
  return loop_ring_.empty() ? total : total + receive_looped();
}

size_t Pipeline::receive_from_wire() {
  const size_t count = state_.wire != nullptr && receiving_ ? state_.wire->receive(arrived_) : 0;
  if (count == 0) {
    ++times_emptied_;
    return 0;
  }
  const auto frames = std::span(arrived_).first(count);
  frames_read_ += count;
  times_emptied_ += count < max_burst ? 1 : 0;
  count_frames(frames, state_.counters.rx_frames, state_.counters.rx_bytes);
  state_.heard_since_port_state = true;
  ingress_.take(frames);
  return count;
}

size_t Pipeline::receive_looped() {
  const std::span<Frame> frames = loop_ring_.front();
  ingress_.take(frames);
  loop_ring_.pop(frames.size());
  return frames.size();
}

// A wire does not tell how many frames it holds. Once it has run empty, or given as many as any
// wire's queue has room for, those that waited on it have come.
bool Pipeline::has_taken(const Backlog& backlog) const {
  constexpr uint64_t longest_queue = 1024;
  return loop_ring_.popped() >= backlog.looped &&
         (times_emptied_ != backlog.emptied || frames_read_ - backlog.read >= longest_queue);
}

bool Pipeline::has_mail() const {
  return engine_.is_called() ||
         std::ranges::any_of(state_.mailbox.lanes, [&](const Mailbox::Lane& lane) {
           return lane.received.read_available() != 0 ||
                  (lane.to_send.read_available() != 0 && transmitter_.ring().room() != 0);
         });
}

void Pipeline::set_port(const PortState& port) {
  state_.port = port;
  state_.heard_since_port_state = false;
  engine_.set_port(port.mac, port.rdma_mtu());
  engine_.set_pkey(port.pkey);
}

}  // namespace uroce::nic
