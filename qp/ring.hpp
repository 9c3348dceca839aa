// The device's end of a ring that it shares with a client. The client may write anything there,
// so the geometry and the device's own index are private copies, and the other index is masked.
#pragma once

#include <algorithm>
#include <bit>

#include "common/rings.hpp"

namespace uroce::qp {

struct RingShape {
  uint32_t slots = 0;
  uint32_t slot_bytes = 0;

  static RingShape holding(uint32_t entries, size_t entry_bytes) {
    return {std::bit_ceil(std::max(entries, 1U) + 1),
            std::bit_ceil(static_cast<uint32_t>(entry_bytes))};
  }
  uint32_t capacity() const { return slots - 1; }
  size_t bytes() const { return sizeof(RingHeader) + size_t{slots} * slot_bytes; }
};

class Ring {
 public:
  Ring() = default;
  // Takes over zeroed memory of shape.bytes().
  Ring(void* memory, RingShape shape) : header_(static_cast<RingHeader*>(memory)), shape_(shape) {
    header_->log2_slot_bytes = static_cast<uint32_t>(std::countr_zero(shape.slot_bytes));
    header_->index_mask = mask();
  }

  explicit operator bool() const { return header_ != nullptr; }
  RingShape shape() const { return shape_; }

  // The slot `ahead` places after the device's index.
  uint8_t* slot(uint32_t ahead = 0) const {
    const size_t index = (index_ + ahead) & mask();
    return reinterpret_cast<uint8_t*>(header_ + 1) + index * shape_.slot_bytes;
  }

  // As the consumer.
  uint32_t posted() const {
    return (header_->producer.load(std::memory_order_acquire) - index_) & mask();
  }
  void consume(uint32_t count = 1) { advance(header_->consumer, count); }

  // As the producer.
  uint32_t unread() const {
    return (index_ - header_->consumer.load(std::memory_order_acquire)) & mask();
  }
  void produce(uint32_t count = 1) { advance(header_->producer, count); }

  // Fills a new ring with entries on the client's behalf, when a work queue is resized.
  void set_posted(uint32_t count) { header_->producer.store(count, std::memory_order_release); }

 private:
  uint32_t mask() const { return shape_.slots - 1; }
  void advance(std::atomic<uint32_t>& shared, uint32_t count) {
    index_ = (index_ + count) & mask();
    shared.store(index_, std::memory_order_release);
  }

  RingHeader* header_ = nullptr;
  RingShape shape_;
  uint32_t index_ = 0;
};

}  // namespace uroce::qp
