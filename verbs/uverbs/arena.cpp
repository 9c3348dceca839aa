#include "verbs/uverbs/arena.hpp"

#include <fcntl.h>

#include "verbs/uverbs/refused.hpp"

namespace uroce::verbs {
namespace {

uint64_t whole_pages(uint64_t bytes) {
  const auto page = static_cast<uint64_t>(sysconf(_SC_PAGESIZE));
  return (bytes + page - 1) / page * page;
}

// Sparse, and sealed: a store into a file that the client had shrunk would raise SIGBUS here.
Fd sealed_file() {
  Fd file(memfd_create("uroce-context", MFD_CLOEXEC | MFD_ALLOW_SEALING), "cannot create a memfd");
  if (ftruncate(file.get(), limits::ring_bytes) != 0 ||
      fcntl(file.get(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) != 0) {
    throw_errno("cannot size a memfd");
  }
  return file;
}

}  // namespace

Arena::Arena()
    : file_(sealed_file()),
      mapping_(limits::ring_bytes, file_.get()),
      end_(whole_pages(sizeof(ContextPage))) {
  madvise(mapping_.data(), mapping_.size(), MADV_DONTDUMP);
}

Arena::Block::Block(Arena& arena, qp::RingShape shape)
    : place_{arena.end_, whole_pages(shape.bytes())} {
  if (std::vector<uint64_t>& offsets = arena.free_[place_.bytes]; !offsets.empty()) {
    place_.offset = offsets.back();
    offsets.pop_back();
  } else if (place_.bytes <= limits::ring_bytes - arena.end_) {
    arena.end_ += place_.bytes;
  } else {
    throw Refused::quota(limits::ring_bytes, "bytes of queues in one context");
  }
  arena_ = &arena;
  ring_ = qp::Ring(arena.mapping_.data() + place_.offset, shape);
}

Arena::Block& Arena::Block::operator=(Block&& other) noexcept {
  std::swap(arena_, other.arena_);
  std::swap(place_, other.place_);
  std::swap(ring_, other.ring_);
  return *this;
}

Arena::Block::~Block() {
  if (arena_ == nullptr) return;
  if (fallocate(arena_->file_.get(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
                static_cast<off_t>(place_.offset), static_cast<off_t>(place_.bytes)) != 0) {
    std::fill_n(arena_->mapping_.data() + place_.offset, sizeof(RingHeader), 0);
  }
  arena_->free_[place_.bytes].push_back(place_.offset);
}

}  // namespace uroce::verbs
