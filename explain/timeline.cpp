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
          .msn = frame.msn,
          .opcode = frame.opcode,
          .syndrome = frame.syndrome,
          .has_headers = frame.parsed && frame.has_headers,
          .ack_request = frame.ack_request,
          .headers = frame.wire_headers};
}

std::string Event::label() const {
  if (cm_name != nullptr) return fmt::format("CM {}", cm_name);
  if (opcode == wire::op::cnp) return "CNP";
  const bool is_answer =
      wire::info(opcode).operation == wire::Operation::acknowledge && has_headers;
  return fmt::format("{} psn {}{}", is_answer ? answer_name(syndrome) : wire::opcode_name(opcode),
                     psn.value(), bytes == 0 ? "" : fmt::format(", {} B", bytes));
}

std::string Event::description() const {
  if (!has_headers || !wire::info(opcode).carries(wire::has::reth | wire::has::atomic_eth))
    return label();
  return fmt::format("{} at {:#x}, rkey {:#x}", label(), address, raw(rkey));
}

std::string Event::flags() const {
  if (cm_name != nullptr) return "";
  if (has_headers && wire::info(opcode).carries(wire::has::aeth)) return fmt::format("MSN {}", msn);
  return ack_request ? "AckReq" : "";
}

// A time before the latest counts as the latest.
void Histogram::add(Nanoseconds time, uint64_t amount) {
  constexpr int64_t most_bins = 1024;
  if (amount == 0) return;
  while (!bins_.empty() && (time >> shift_) - bins_.front().index >= most_bins) widen();
  if (bins_.empty() || time >> shift_ > bins_.back().index) bins_.push_back({time >> shift_});
  bins_.back().sum += amount;
}

Histogram Histogram::within(int64_t bins) const {
  Histogram wider = *this;
  while (!bins_.empty() && wider.bins_.back().index - wider.bins_.front().index >= bins)
    wider.widen();
  return wider;
}

void Histogram::widen() {
  ++shift_;
  std::vector<Bin> wider;
  for (const Bin& bin : bins_) {
    if (wider.empty() || wider.back().index != bin.index >> 1) wider.push_back({bin.index >> 1});
    wider.back().sum += bin.sum;
  }
  bins_ = std::move(wider);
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
    *std::ranges::min_element(recent_, {}, &Event::ordinal) = event;
  }
}

void Timeline::keep_surroundings() {
  kept_.insert(kept_.end(), recent_.begin(), recent_.end());
  recent_.clear();
  to_follow_ = surrounding_frames;
}

std::vector<Event> Timeline::events() const {
  std::vector<Event> all = kept_;
  all.insert(all.end(), recent_.begin(), recent_.end());
  std::ranges::stable_sort(all, {}, &Event::ordinal);
  const auto same = [](const Event& a, const Event& b) { return a.frame == b.frame; };
  all.erase(std::unique(all.begin(), all.end(), same), all.end());
  return all;
}

}  // namespace uroce::explain
