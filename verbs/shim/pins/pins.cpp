#include "verbs/shim/pins/pins.hpp"

#include <rdma/ib_user_verbs.h>

#include <new>
#include <utility>

#include "verbs/shim/file.hpp"
#include "verbs/shim/pins/piece_index.hpp"
#include "verbs/shim/process.hpp"

namespace uroce::shim {
namespace {

using protocol::AlterPages;

pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
PieceIndex* the_index = nullptr;

// Tells the daemons what has become of pieces, several in a request. A daemon that has gone needs
// no telling.
class News {
 public:
  ~News() { send(); }

  void add(const Piece& piece, ReleasedBy call) {
    if (piece.file != file_ || pages_.count == AlterPages::most) send();
    file_ = piece.file;
    pages_.runs[pages_.count++] = {piece.region, call, piece.span.start, piece.span.end,
                                   piece.shift};
  }

 private:
  void send() {
    if (pages_.count == 0) return;
    Answer answer;
    file_->ask(pages_, answer);
    pages_.count = 0;
  }

  File* file_ = nullptr;
  AlterPages pages_;
};

void discard(PieceIndex& index, Piece& piece) {
  if (piece.shift != 0) kernel(SYS_munmap, piece.span.start + piece.shift, piece.span.bytes());
  index.remove(piece);
}

}  // namespace

// The lock is not held across fork(): an allocator's would be taken after it, in the wrong order.
void Pins::forget_all() {
  lock = PTHREAD_MUTEX_INITIALIZER;
  the_index = nullptr;
  exist_ = false;
}

Pins::Pins() {
  if (Engaged::depth > 1 || is_borrowed()) return;
  locked_ = true;
  pthread_mutex_lock(&lock);
  index_ = the_index;
}

Pins::~Pins() {
  if (!locked_) return;
  exist_ = index_ != nullptr && !index_->empty();
  pthread_mutex_unlock(&lock);
}

bool Pins::reserve() {
  if (locked_ && index_ == nullptr) {
    if (void* memory = map_own(sizeof(PieceIndex))) index_ = the_index = new (memory) PieceIndex;
  }
  if (locked_) exist_ = true;
  return index_ != nullptr && index_->reserve();
}

void Pins::add(File& file, uint32_t region, Span span) {
  if (!span.empty()) index_->add({&file, region, span});
}

void Pins::add_on_demand(File& file, Span span) {
  if (span.empty()) return;
  bool is_known = false;
  index_->each_in(span, [&](Piece& piece) {
    if (piece.file != &file || piece.region != AlterPages::on_demand || piece.leaving != nullptr)
      return;
    const uint64_t common = (piece.span & span).bytes();
    if (common == span.bytes()) {
      is_known = true;
    } else if (common == piece.span.bytes()) {
      discard(*index_, piece);
    }
  });
  if (!is_known) add(file, AlterPages::on_demand, span);
}

void Pins::remove(File& file, uint32_t first_region, uint32_t last_region) {
  if (index_ == nullptr) return;
  index_->each_of(file, first_region, last_region, [&](Piece& piece) { discard(*index_, piece); });
}

void Pins::each_in(Span span, Callable<void(Span)> visit) const {
  if (index_ != nullptr) index_->each_in(span, [&](Piece& piece) { visit(piece.span & span); });
}

bool Pins::touch(Span span) const {
  bool any = false;
  each_in(span, [&](Span) { any = true; });
  return any;
}

// One call may be seen twice, as munmap() and inside it as syscall(). The daemon hears of the
// first.
void Pins::revoke(Span span, ReleasedBy call, const void* release) {
  index_->split_at(span.start);
  index_->split_at(span.end);
  News news;
  index_->each_in(span, [&](Piece& piece) {
    if (std::exchange(piece.leaving, release) == nullptr) news.add(piece, call);
  });
}

void Pins::settle(Span span, const void* release, bool gone) {
  if (index_ == nullptr) return;
  News news;
  index_->each_in(span, [&](Piece& piece) {
    if (piece.leaving != release) return;
    if (gone) return discard(*index_, piece);
    piece.leaving = nullptr;
    news.add(piece, ReleasedBy::nothing);
  });
}

void Pins::drop(Span span, ReleasedBy call) {
  if (!touch(span)) return;
  revoke(span, call, this);
  settle(span, this, true);
}

// Those pieces are not split: all of each may as well be faulted in again.
void Pins::forget_on_demand(Span span) {
  if (index_ == nullptr) return;
  News news;
  index_->each_in(span, [&](Piece& piece) {
    if (piece.region != AlterPages::on_demand) return;
    news.add(piece, ReleasedBy::nothing);
    discard(*index_, piece);
  });
}

// With an old length of 0, mremap() makes a second mapping of a shared one.
void Pins::alias(Span span) {
  if (!touch(span)) return;
  index_->split_at(span.start);
  index_->split_at(span.end);
  News news;
  index_->each_in(span, [&](Piece& piece) {
    const uint64_t bytes = piece.span.bytes();
    if (piece.shift != 0 || piece.leaving != nullptr || (piece.span & span).bytes() != bytes)
      return;
    const long copy = kernel(SYS_mremap, piece.span.start, 0, bytes, MREMAP_MAYMOVE);
    if (copy == -1) return;
    kernel(SYS_madvise, copy, bytes, MADV_DONTFORK);
    piece.shift = static_cast<uint64_t>(copy) - piece.span.start;
    news.add(piece, ReleasedBy::nothing);
  });
}

void Release::take(Span span) {
  Pins pins;
  if (!pins.touch(span)) return;
  pins.revoke(span, call_, this);
  taken_ = {std::min(taken_.start, span.start), std::max(taken_.end, span.end)};
}

void Release::settle(bool gone) {
  if (!taken_.empty()) Pins().settle(std::exchange(taken_, {}), this, gone);
}

}  // namespace uroce::shim
