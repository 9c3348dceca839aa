#include "nic/switch.hpp"

#include <utility>

namespace uroce::nic {

Switch::Switch(Pool& pool, const SwitchSettings& settings, uint64_t seed)
    : pool_(pool), settings_(settings), common_links_(settings, seed), run_links_(settings, ~seed) {
  ports_.reserve(limits::devices);
}

void Switch::attach(Port& port) {
  ports_.push_back(&port);
  common_links_.attach(port.common_link_);
  run_links_.attach(port.run_link_);
}

Switch::Port::Port(Switch& of, const Mac& mac)
    : switch_(of), mac_(mac), uplinks_{of.settings_.link != LinkSettings{}} {
  line_.reserve(limits::devices);
}

// Neither set of links may take a whole burst while the other has frames.
[[gnu::noinline]] size_t Switch::Port::receive_timed(std::span<Frame> frames) {
  const Time now = switch_.now_;
  const bool shares = !queue_.empty() || common_link_.has_arrived(now);
  const size_t count = switch_.run_links_.receive(
      run_link_, shares ? frames.first((frames.size() + 1) / 2) : frames, switch_.pool_, now);
  return count +
         switch_.common_links_.receive(common_link_, frames.subspan(count), switch_.pool_, now);
}

size_t Switch::Port::receive(std::span<Frame> frames) {
  size_t count = switch_.has_timed_frames() ? receive_timed(frames) : 0;
  while (count < frames.size() && !queue_.empty()) {
    const std::span<Frame> oldest = queue_.front(frames.size() - count);
    std::ranges::copy(oldest, &frames[count]);
    queue_.pop(oldest.size());
    count += oldest.size();
  }
  return count;
}

size_t Switch::Port::transmit(std::span<const Frame> frames) {
  size_t count = 0;
  refused_by_ = nullptr;
  while (count < frames.size() && forward(frames[count])) ++count;
  if (count != 0 || refused_by_ != waits_at_) wait_at(refused_by_);
  return count;
}

void Switch::Port::withdraw() {
  wait_at(nullptr);
  flooding_ = nullptr;
}

bool Switch::Port::may_send_to(Port& other) {
  if (other.queue_.room() != 0 && (other.line_.empty() || other.line_.front() == this)) return true;
  refused_by_ = &other;
  return false;
}

// It goes to the end of that port's line.
void Switch::Port::wait_at(Port* other) {
  if (waits_at_ != nullptr) std::erase(waits_at_->line_, this);
  waits_at_ = other;
  if (other != nullptr) other->line_.push_back(this);
}

// A frame for a group, or for an address that no port has, goes to all the others.
bool Switch::Port::forward(const Frame& frame) {
  const auto found = std::ranges::find(switch_.ports_, load<Mac>(frame.data), &Port::mac_);
  if (frame.on_run_link ? switch_.run_links_.is_timed() : uplinks_.is_timed) [[unlikely]]
    return forward_timed(frame, found != switch_.ports_.end() ? *found : nullptr);
  if (found == switch_.ports_.end()) return flood(frame);
  if (!may_send_to(**found)) return false;
  (*found)->queue_.push(frame);
  return true;
}

[[gnu::noinline]] bool Switch::Port::forward_timed(const Frame& frame, Port* to) {
  TimedLinks& links = frame.on_run_link ? switch_.run_links_ : switch_.common_links_;
  const auto link = frame.on_run_link ? &Port::run_link_ : &Port::common_link_;
  if (!links.send(this->*link, to != nullptr ? &(to->*link) : nullptr, frame, switch_.now_))
    return false;
  switch_.pool_.free(frame);
  return true;
}

bool Switch::Port::flood(const Frame& frame) {
  if (std::exchange(flooding_, frame.buffer) != frame.buffer) flooded_ = 0;
  for (; flooded_ < switch_.ports_.size(); ++flooded_) {
    Port& other = *switch_.ports_[flooded_];
    if (&other == this) continue;
    const Frame copy = may_send_to(other) ? switch_.pool_.copy(frame) : Frame{};
    if (copy.buffer == nullptr) return false;
    other.queue_.push(copy);
  }
  flooding_ = nullptr;
  switch_.pool_.free(frame);
  return true;
}

}  // namespace uroce::nic
