#include "explain/timeline.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace uroce::explain {
namespace {

constexpr size_t opening_frames = 120;
constexpr size_t surrounding_frames = 8;
constexpr size_t most_points = 1024;

std::string answer_name(uint8_t syndrome) {
  const uint8_t kind = syndrome & wire::syndrome::kind_mask;
  if (kind == 0) return "ACK";
  return kind == wire::syndrome::rnr ? "RNR NAK" : fmt::format("NAK {:#04x}", syndrome);
}

}  // namespace

Event Event::of(const Frame& frame, uint64_t ordinal) {
  const bool is_read = frame.info().operation == wire::Operation::read;
  return {.frame = frame.number,
          .ordinal = ordinal,
          .time = frame.time,
          .address = frame.address,
          .rkey = frame.rkey,
          .psn = frame.psn,
          .bytes = is_read ? frame.length : static_cast<uint32_t>(frame.payload.size()),
          .opcode = frame.opcode,
          .syndrome = frame.syndrome,
          .has_headers = frame.parsed && frame.has_headers};
}

std::string Event::label() const {
  if (cm_name != nullptr) return fmt::format("CM {}", cm_name);
  if (opcode == wire::op::cnp) return "CNP";
  const bool is_answer = opcode == wire::op::acknowledge && has_headers;
  return fmt::format("{} psn {}{}", is_answer ? answer_name(syndrome) : wire::opcode_name(opcode),
                     psn.value(), bytes == 0 ? "" : fmt::format(", {} B", bytes));
}

std::string Event::description() const {
  if (!has_headers || !wire::info(opcode).carries(wire::has::reth | wire::has::atomic_eth))
    return label();
  return fmt::format("{} at {:#x}, rkey {:#x}", label(), address, raw(rkey));
}

void Sample::add(const Point& point) {
  last_ = point;
  if (offered_++ % stride_ != 0) return;
  if (points_.size() == most_points) {
    for (size_t i = 0; i < most_points / 2; ++i) points_[i] = points_[2 * i];
    points_.resize(most_points / 2);
    stride_ *= 2;
  }
  points_.push_back(point);
}

std::vector<Point> Sample::points(size_t most) const {
  std::vector<Point> chosen;
  const size_t step = (points_.size() + most - 1) / most;
  for (size_t i = 0; i < points_.size(); i += step) chosen.push_back(points_[i]);
  if (!chosen.empty() && chosen.back().frame != last_.frame) chosen.push_back(last_);
  return chosen;
}

void Timeline::add(const Event& event, size_t& budget) {
  if (to_follow_ != 0) {
    --to_follow_;
    kept_.push_back(event);
  } else if (event.ordinal <= opening_frames && budget != 0) {
    --budget;
    kept_.push_back(event);
  } else if (recent_.size() < surrounding_frames) {
    recent_.push_back(event);
  } else {
    *std::ranges::min_element(recent_, {}, &Event::frame) = event;
  }
}

void Timeline::keep_surroundings() {
  kept_.insert(kept_.end(), recent_.begin(), recent_.end());
  recent_.clear();
  to_follow_ = surrounding_frames;
}

std::vector<Event> Timeline::events(bool with_end) const {
  std::vector<Event> all = kept_;
  if (with_end) all.insert(all.end(), recent_.begin(), recent_.end());
  std::ranges::stable_sort(all, {}, &Event::frame);
  const auto same = [](const Event& a, const Event& b) { return a.frame == b.frame; };
  all.erase(std::unique(all.begin(), all.end(), same), all.end());
  return all;
}

}  // namespace uroce::explain
