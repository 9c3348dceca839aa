#include "nic/switch.hpp"

#include <utility>

namespace uroce::nic {

size_t Switch::Port::receive(std::span<Frame> frames) {
  size_t count = 0;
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
  if (found == switch_.ports_.end()) return flood(frame);
  if (!may_send_to(**found)) return false;
  (*found)->queue_.push(frame);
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
