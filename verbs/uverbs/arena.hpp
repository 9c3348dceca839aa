// The file that a context shares with its client: the context page, then every ring. The client
// has it as its command descriptor, so the provider's mmap() calls need no hook. It is sparse,
// and grows with the rings.
#pragma once

#include <map>
#include <vector>

#include "common/context_page.hpp"
#include "common/fd.hpp"
#include "common/pages.hpp"
#include "qp/ring.hpp"

namespace uroce::verbs {

class Arena {
 public:
  // A ring's memory. It is zeroed and given back when this goes.
  class Block {
   public:
    Block() = default;
    Block(Arena& arena, qp::RingShape shape);
    Block(Block&& other) noexcept { *this = std::move(other); }
    Block& operator=(Block&& other) noexcept;
    ~Block();

    RingPlace place() const { return place_; }
    const qp::Ring& ring() const { return ring_; }

   private:
    Arena* arena_ = nullptr;
    RingPlace place_{};
    uint8_t* data_ = nullptr;
    qp::Ring ring_;
  };

  // The provider maps each ring on its own, so each is whole pages.
  explicit Arena(uint64_t page_bytes = uroce::page_bytes());

  const Fd& file() const { return file_; }
  ContextPage& page() const { return *page_; }

 private:
  struct Room {
    uint64_t offset;
    uint8_t* data;
  };

  uint64_t whole_pages(uint64_t bytes) const;
  Room take(uint64_t bytes);
  void grow(uint64_t least);

  uint64_t page_bytes_;
  Fd file_;
  std::vector<Mapping> mappings_;  // The file in pieces, so that no ring moves as it grows.
  uint64_t size_ = 0;
  uint64_t spare_ = 0;  // At the end of the last piece.
  uint64_t taken_ = 0;
  std::map<uint64_t, std::vector<Room>> free_;  // By size. Rings have few sizes.
  ContextPage* page_;
};

}  // namespace uroce::verbs
