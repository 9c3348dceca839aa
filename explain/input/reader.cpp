#include "explain/input/reader.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>

namespace uroce::explain {
namespace {

constexpr Nanoseconds longest_batch = 1'000'000'000;

std::unique_ptr<Format> open_format(ByteSource& source) {
  const Bytes start = source.peek(erf_header_bytes);
  const uint32_t magic = start.size() >= 4 ? load<uint32_t>(start.data()) : 0;
  if (magic == 0x0a0d0d0a) return open_pcapng(source);
  // An ERF file begins with a time, which may be any number.
  constexpr std::array pcaps_magic{0xa1b2c3d4, 0xa1b23c4d, 0xa1b2cd34};
  const bool is_pcap = std::ranges::any_of(pcaps_magic, [&](uint32_t known) {
    return magic == known || magic == __builtin_bswap32(known);
  });
  auto erf = is_pcap ? nullptr : open_erf(source, start);
  return erf ? std::move(erf) : open_pcap(source);
}

}  // namespace

Reader::Reader(Fd file) : source_(std::make_unique<ByteSource>(std::move(file))) {
  try {
    format_ = open_format(*source_);
  } catch (const FileBreak& error) {
    throw std::invalid_argument(fmt::format("not a pcap or pcapng capture ({})", error.what()));
  }
}

std::optional<CapturedFrame> Reader::next() {
  while (!holds_enough()) {
    const auto frame = next_in_file();
    if (!frame) break;
    if (held_.empty() && format_->interfaces() <= 1) return frame;
    hold(*frame);
  }
  if (held_.empty()) return std::nullopt;
  given_ = std::move(held_.extract(held_.begin()).mapped());
  held_bytes_ -= sizeof(Held) + given_.bytes.size();
  given_.frame.bytes = given_.bytes;
  return given_.frame;
}

// One interface's frames keep their order, whatever its clock does. After a long step back, the
// frames of all interfaces follow those that are held.
void Reader::hold(const CapturedFrame& frame) {
  if (const auto known = latest_.find(frame.interface);
      known != latest_.end() && known->second - frame.time > longest_batch) {
    latest_.clear();
    ++steps_back_;
  }
  Nanoseconds& latest = latest_.try_emplace(frame.interface, frame.time).first->second;
  latest = std::max(latest, frame.time);
  held_.emplace(std::pair(steps_back_, latest),
                Held{frame, {frame.bytes.begin(), frame.bytes.end()}});
  held_bytes_ += sizeof(Held) + frame.bytes.size();
}

bool Reader::holds_enough() const {
  constexpr size_t most_bytes = 32 << 20;
  if (held_.empty()) return false;
  const auto [steps, oldest] = held_.begin()->first;
  return held_bytes_ > most_bytes || steps != steps_back_ ||
         held_.rbegin()->first.second - oldest > longest_batch;
}

std::optional<CapturedFrame> Reader::next_in_file() {
  std::optional<CapturedFrame> frame;
  try {
    if (!has_ended_) frame = format_->next();
  } catch (const FileBreak& error) {
    warning_ = fmt::format("The file is truncated or unreadable after frame {} ({}).", frames_,
                           error.what());
    has_unread_rest_ = !error.is_at_end;
  }
  has_ended_ = !frame;
  if (!frame) return std::nullopt;
  // Unsigned, and then limited, so that no timestamp can overflow a difference.
  constexpr Nanoseconds longest = Nanoseconds{1} << 61;
  const auto time = static_cast<uint64_t>(frame->time);
  if (frames_ == 0) start_ = time;
  frame->number = ++frames_;
  frame->time = std::clamp(static_cast<Nanoseconds>(time - start_), -longest, longest);
  return frame;
}

}  // namespace uroce::explain
