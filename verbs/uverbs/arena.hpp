// The file that a context shares with its client: the context page, then every ring. The client
// has it as its command descriptor, so the provider's mmap() calls need no hook.
#pragma once

#include <map>
#include <vector>

#include "common/context_page.hpp"
#include "common/fd.hpp"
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
    qp::Ring ring_;
  };

  Arena();

  const Fd& file() const { return file_; }
  ContextPage& page() const { return *reinterpret_cast<ContextPage*>(mapping_.data()); }

 private:
  Fd file_;
  Mapping mapping_;
  uint64_t end_;
  std::map<uint64_t, std::vector<uint64_t>> free_;  // Offsets by size. Rings have few sizes.
};

}  // namespace uroce::verbs
