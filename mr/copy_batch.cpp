#include "mr/copy_batch.hpp"

namespace uroce::mr {

CopyBatch::CopyBatch(Stores stores) : stores_(stores) {
  copies_.reserve(capacity);
  buffers_.reserve(3 * capacity);
  ranges_.reserve(2 * capacity);
}

[[gnu::noinline]] void CopyBatch::stage(Direction direction, Place place, uint8_t* buffer,
                                        size_t length, size_t tail, CopyStream& stream,
                                        CopyTag tag) {
  if (!stream.word_by_word || direction == Direction::read) [[likely]]
    return push(direction, place.memory, {place.address, buffer, length, tail, &stream, tag});
  // Within one buffer, the kernel's copy may store in any order.
  for (size_t done = 0; done < length;) {
    const uint64_t address = place.address + done;
    const size_t piece = std::min(word - address % word, length - done);
    push(direction, place.memory, {address, buffer + done, piece, piece, &stream, tag});
    done += piece;
  }
}

[[gnu::always_inline]] inline void CopyBatch::push(Direction direction, Memory* memory,
                                                   const Copy& copy) {
  if (memory != memory_ || direction != direction_ || copies_.size() == capacity) flush();
  if (copy.stream->failed || copy.length == 0) return;
  memory_ = memory;
  direction_ = direction;
  copies_.push_back(copy);
}

[[gnu::noinline]] void CopyBatch::execute() {
  for (std::span<Copy> rest = copies_; !rest.empty();) {
    gather(rest);
    const size_t done = ranges_.empty() ? 0 : memory_->copy(direction_, buffers_, ranges_);
    const auto failed = std::ranges::find_if(rest, [&](const Copy& c) { return c.end > done; });
    if (failed == rest.end()) break;
    failed->stream->failed = failed->tag;
    rest = {failed + 1, rest.end()};
  }
  copies_.clear();
}

// A range costs far more than a buffer, so neighbours share one. A read also spans a small gap,
// whose bytes are thrown away: it lies in pages that the two neighbours touch anyway.
//
// Linux puts no barrier between the buffers of one range. Between two ranges it unpins pages and
// takes the lock on the mappings, which is one. So where stores may pass each other, a message's
// last word starts a range.
void CopyBatch::gather(std::span<Copy> copies) {
  buffers_.clear();
  ranges_.clear();
  const size_t allowed_gap = direction_ == Direction::read ? largest_gap : 0;
  size_t total = 0;
  uint64_t range_end = 0;
  const auto add = [&](uint64_t address, uint8_t* buffer, size_t length, bool may_join) {
    const uint64_t gap = address - range_end;
    if (may_join && !ranges_.empty() && gap <= allowed_gap) {
      if (gap != 0) buffers_.push_back({discarded_.data(), gap});
      ranges_.back().iov_len += gap + length;
      total += gap;
    } else {
      ranges_.push_back({reinterpret_cast<void*>(address), length});
    }
    buffers_.push_back({buffer, length});
    range_end = address + length;
    total += length;
  };
  for (Copy& copy : copies) {
    copy.end = 0;
    if (copy.stream->failed) continue;
    const size_t body = copy.length - copy.tail;
    if (body != 0) add(copy.address, copy.buffer, body, true);
    if (copy.tail != 0)
      add(copy.address + body, copy.buffer + body, copy.tail, stores_ == Stores::in_order);
    copy.end = total;
  }
}

}  // namespace uroce::mr
