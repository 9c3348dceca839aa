// Stages copies to and from registered memory, so that a burst costs few system calls.
// Copies take effect in the order in which they were staged.
#pragma once

#include <array>
#include <atomic>
#include <optional>
#include <vector>

#include "common/bytes.hpp"
#include "common/ids.hpp"
#include "mr/memory.hpp"

namespace uroce::mr {

// Where its owner must go back to if a copy fails.
struct CopyTag {
  uint32_t position = 0;  // In the burst's order.
  uint8_t opcode = 0;
  Psn psn;
  uint64_t message = 0;  // A responder's MSN, or a requester's work request.
};

// One side of one QP. After its first failed copy, its later ones are skipped.
struct CopyStream {
  std::optional<CopyTag> failed;
  bool word_by_word = false;  // A program polls on any of the bytes that it writes.
};

class CopyBatch {
 public:
  // Whether other processors see this one's stores in the order in which it makes them.
  enum class Stores : uint8_t { in_order, in_any_order };
#ifdef __x86_64__
  static constexpr Stores own_stores = Stores::in_order;
#else
  static constexpr Stores own_stores = Stores::in_any_order;
#endif

  explicit CopyBatch(Stores stores = own_stores);

  // The bytes must stay where they are until flush(). If they end a message, their last word
  // lands after all that was written before it, because programs poll on it.
  void write(Place to, Bytes from, bool ends_message, CopyStream& stream, const CopyTag& tag) {
    const size_t tail = ends_message ? std::min(from.size(), word) : 0;
    if (!to.memory->is_plain()) {
      stage(Direction::write, to, const_cast<uint8_t*>(from.data()), from.size(), tail, stream,
            tag);
      return;
    }
    flush();
    if (stream.failed) return;
    auto* there = reinterpret_cast<uint8_t*>(to.address);
    const size_t body = from.size() - tail;
    if (body != 0) copy_plain(there, from.data(), body);
    if (tail == 0) return;
    std::atomic_thread_fence(std::memory_order_release);
    copy_plain(there + body, from.data() + body, tail);
  }

  void read(Place from, MutableBytes to, CopyStream& stream, const CopyTag& tag) {
    if (!from.memory->is_plain()) {
      stage(Direction::read, from, to.data(), to.size(), 0, stream, tag);
      return;
    }
    flush();
    copy_plain(to.data(), reinterpret_cast<const uint8_t*>(from.address), to.size());
  }

  bool is_empty() const { return copies_.empty(); }
  void flush() {
    if (!copies_.empty()) execute();
  }
  // Shows whether the writes so far have failed, and leaves reads to gather.
  void flush_writes() {
    if (direction_ == Direction::write) flush();
  }

 private:
  static constexpr size_t word = 8;
  static constexpr size_t capacity = 256;  // Three buffers a copy stay under IOV_MAX.
  static constexpr size_t largest_gap = 256;

  struct Copy {
    uint64_t address;
    uint8_t* buffer;
    size_t length;
    size_t tail;
    CopyStream* stream;
    CopyTag tag;
    size_t end = 0;  // Bytes that the call has moved once this copy is whole.
  };

  // A call costs more than the commonest small copy does.
  static void copy_plain(uint8_t* to, const uint8_t* from, size_t size) {
    if (size == word) return store(to, load<uint64_t>(from));
    std::memcpy(to, from, size);
  }
  void stage(Direction direction, Place place, uint8_t* buffer, size_t length, size_t tail,
             CopyStream& stream, CopyTag tag);
  void push(Direction direction, Memory* memory, const Copy& copy);
  void execute();
  void gather(std::span<Copy> copies);

  Stores stores_;
  Memory* memory_ = nullptr;
  Direction direction_ = Direction::read;
  std::vector<Copy> copies_;
  std::vector<iovec> buffers_;
  std::vector<iovec> ranges_;
  std::array<uint8_t, largest_gap> discarded_{};
};

}  // namespace uroce::mr
