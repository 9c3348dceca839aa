#include "verbs/shim/pins/piece_index.hpp"

#include <new>
#include <utility>

namespace uroce::shim {

bool PieceIndex::reserve() {
  constexpr size_t at_once = 512;
  if (spare_ != nullptr) return true;
  auto* rooms = static_cast<Piece*>(map_own(at_once * sizeof(Piece)));
  for (size_t i = 0; rooms != nullptr && i < at_once; ++i) recycle(rooms + i);
  return rooms != nullptr;
}

void PieceIndex::add(const Piece& piece) {
  Piece& added = *new (std::exchange(spare_, spare_->next)) Piece(piece);
  set_for(added).insert(added);
  by_region_.insert(added);
}

void PieceIndex::remove(Piece& piece) {
  set_for(piece).erase(AddressSet::s_iterator_to(piece));
  by_region_.erase(by_region_.iterator_to(piece));
  recycle(&piece);
}

void PieceIndex::split_at(uint64_t address) {
  each_in({address, address + 1}, [&](Piece& piece) {
    if (piece.span.start == address || !reserve()) return;
    Piece low = piece;
    Piece high = piece;
    low.span.end = high.span.start = address;
    remove(piece);
    add(low);
    add(high);
  });
}

void PieceIndex::each_in(Span span, Callable<void(Piece&)> visit) {
  for (unsigned power = 0; power < by_address_.size() && !span.empty(); ++power) {
    AddressSet& pieces = by_address_[power];
    if (pieces.empty()) continue;
    const uint64_t longest = (uint64_t{2} << power) - 1;
    for (auto next = pieces.lower_bound(span.start - std::min(span.start, longest));
         next != pieces.end() && next->span.start < span.end;) {
      if (Piece& piece = *next++; piece.span.end > span.start) visit(piece);
    }
  }
}

void PieceIndex::each_of(File& file, uint32_t first_region, uint32_t last_region,
                         Callable<void(Piece&)> visit) {
  const auto end = by_region_.upper_bound({&file, last_region});
  for (auto next = by_region_.lower_bound({&file, first_region}); next != end;) visit(*next++);
}

}  // namespace uroce::shim
