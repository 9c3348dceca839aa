#include "verbs/uverbs/arena.hpp"

#include <fcntl.h>

#include "verbs/uverbs/refused.hpp"

namespace uroce::verbs {
namespace {

// Sealed, as a store into a file that the client had shrunk would raise SIGBUS here.
Fd sealed_file() {
  Fd file(memfd_create("uroce-context", MFD_CLOEXEC | MFD_ALLOW_SEALING), "cannot create a memfd");
  if (fcntl(file.get(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_SEAL) != 0)
    throw_errno("cannot seal a memfd");
  return file;
}

}  // namespace

Arena::Arena(uint64_t page_bytes)
    : page_bytes_(page_bytes),
      file_(sealed_file()),
      page_(reinterpret_cast<ContextPage*>(take(whole_pages(sizeof(ContextPage))).data)) {}

uint64_t Arena::whole_pages(uint64_t bytes) const {
  return (bytes + page_bytes_ - 1) / page_bytes_ * page_bytes_;
}

// By half at a time, so that a context has few mappings.
void Arena::grow(uint64_t least) {
  const uint64_t bytes = std::max(least, whole_pages(taken_ / 2));
  // EPERM: the client has made it longer still.
  if (ftruncate(file_.get(), static_cast<off_t>(size_ + bytes)) != 0 && errno != EPERM) {
    if (errno != EFBIG) throw_errno("cannot size a memfd");
    throw Refused::quota(taken_, "bytes of queues, which the daemon's `ulimit -f` sets,");
  }
  try {
    mappings_.emplace_back(bytes, file_.get(), size_);
  } catch (const std::system_error&) {
    throw Refused::quota(taken_, "bytes of queues, which the daemon's address space sets,");
  }
  madvise(mappings_.back().data(), bytes, MADV_DONTDUMP);
  size_ += bytes;
  spare_ = bytes;
}

Arena::Room Arena::take(uint64_t bytes) {
  if (std::vector<Room>& rooms = free_[bytes]; !rooms.empty()) {
    const Room room = rooms.back();
    rooms.pop_back();
    return room;
  }
  if (bytes > limits::ring_bytes - taken_)
    throw Refused::quota(limits::ring_bytes, "bytes of queues in one context");
  if (bytes > spare_) grow(bytes);
  const Room room{size_ - spare_, mappings_.back().data() + mappings_.back().size() - spare_};
  spare_ -= bytes;
  taken_ += bytes;
  return room;
}

Arena::Block::Block(Arena& arena, qp::RingShape shape) {
  const uint64_t bytes = arena.whole_pages(shape.bytes());
  const Room room = arena.take(bytes);
  arena_ = &arena;
  place_ = {room.offset, bytes};
  data_ = room.data;
  ring_ = qp::Ring(data_, shape);
}

Arena::Block& Arena::Block::operator=(Block&& other) noexcept {
  std::swap(arena_, other.arena_);
  std::swap(place_, other.place_);
  std::swap(data_, other.data_);
  std::swap(ring_, other.ring_);
  return *this;
}

Arena::Block::~Block() {
  if (arena_ == nullptr) return;
  if (fallocate(arena_->file_.get(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
                static_cast<off_t>(place_.offset), static_cast<off_t>(place_.bytes)) != 0) {
    std::fill_n(data_, sizeof(RingHeader), 0);
  }
  arena_->free_[place_.bytes].push_back({place_.offset, data_});
}

}  // namespace uroce::verbs
