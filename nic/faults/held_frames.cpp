#include "nic/faults/held_frames.hpp"

namespace uroce::nic {

Time HeldFrames::Line::next_release() const {
  return frames.empty() ? never : std::max(frames.begin()->first, retry_at);
}

void HeldFrames::Line::erase(Frames::iterator held) {
  if (held->second.wait == Wait::for_next) {
    const auto [first, last] = awaiting_next.equal_range(held->second.crossing.party.qpn);
    const auto entry = std::find_if(first, last, [&](auto& one) { return one.second == held; });
    if (entry != last) awaiting_next.erase(entry);
  }
  frames.erase(held);
}

bool HeldFrames::hold(const Frame& frame, const Crossing& crossing, Wait wait, Time until) {
  const auto draws = [this] { return draws_ != nullptr ? draws_() : 0; };
  const uint64_t draws_before = draws();
  Line* line = nullptr;
  std::optional<Line::Frames::iterator> held;
  try {
    size_t& of_user = counts_[crossing.party.owner.uid];
    if (count_ == most || (wait != Wait::none && of_user >= most_for_user)) return false;
    line = &lines_[{crossing.party.device, crossing.direction}];
    held = line->frames.emplace(
        until, Held{{frame.data, frame.data + frame.length}, frame, crossing, wait});
    if (wait == Wait::for_next) line->awaiting_next.emplace(crossing.party.qpn, *held);
    if (draws() != draws_before) throw std::bad_alloc();  // The spare memory is not for frames.
    ++of_user;
  } catch (const std::bad_alloc&) {
    if (held) line->erase(*held);
    return false;
  }
  ++count_;
  next_release_ = std::min(next_release_, line->next_release());
  return true;
}

void HeldFrames::let_overtaken_go(const Crossing& crossing, Time now) {
  const auto found = lines_.find({crossing.party.device, crossing.direction});
  if (found == lines_.end()) return;
  Line& line = found->second;
  const auto [first, last] = line.awaiting_next.equal_range(crossing.party.qpn);
  for (auto entry = first; entry != last; ++entry) {
    auto node = line.frames.extract(entry->second);
    node.key() = std::min(node.key(), now);
    node.mapped().wait = Wait::for_time;
    line.frames.insert(std::move(node));
  }
  line.awaiting_next.erase(first, last);
  next_release_ = std::min(next_release_, line.next_release());
}

Time HeldFrames::next_release(unsigned device) const {
  Time next = never;
  for (const auto& [key, line] : lines_) {
    if (key.first == device) next = std::min(next, line.next_release());
  }
  return next;
}

bool HeldFrames::offer(const Held& held, const Release& take) {
  const Frame fresh = pool_.copy(held.bytes);
  if (fresh.buffer == nullptr) return false;
  Frame frame = held.frame;
  frame.buffer = fresh.buffer;
  frame.data = fresh.data;
  if (take(frame, held.crossing.reach)) return true;
  pool_.free(frame);
  return false;
}

void HeldFrames::release(unsigned device, Direction direction, Time now, const Release& take) {
  constexpr Duration wait_for_room = std::chrono::microseconds(20);
  const auto found = lines_.find({device, direction});
  if (found == lines_.end()) return;
  for (Line& line = found->second; line.next_release() <= now;) {
    const Held& held = line.frames.begin()->second;
    if (offer(held, take)) {
      --counts_[held.crossing.party.owner.uid];
      --count_;
      line.erase(line.frames.begin());
    } else {
      line.retry_at = now + wait_for_room;
    }
  }
  next_release_ = never;
  for (const auto& [key, line] : lines_)
    next_release_ = std::min(next_release_, line.next_release());
}

}  // namespace uroce::nic
