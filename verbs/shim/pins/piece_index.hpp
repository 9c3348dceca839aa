// The registered pages, by address and by region. It is used inside allocators, so it uses none.
#pragma once

#include <array>
#include <bit>
#include <boost/intrusive/set.hpp>

#include "verbs/shim/libc.hpp"
#include "verbs/shim/pins/span.hpp"

namespace uroce::shim {

struct File;

// Pages of one region that have all had the same fate. Those of different regions may overlap.
struct Piece {
  using Hook =
      boost::intrusive::set_member_hook<boost::intrusive::link_mode<boost::intrusive::normal_link>>;

  File* file;
  uint32_t region;
  Span span;
  uint64_t shift = 0;             // If not 0, the shim has mapped the pages again, this far away.
  const void* leaving = nullptr;  // The release that is under way.
  Hook by_address{};
  Hook by_region{};
};

class PieceIndex {
 public:
  bool empty() const { return by_region_.empty(); }

  // Makes sure that the next add() has memory.
  bool reserve();
  void add(const Piece& piece);
  void remove(Piece& piece);
  // No piece lies across that address after this, as far as there is memory.
  void split_at(uint64_t address);

  // Each of these lets `visit` remove the piece that it is given.
  void each_in(Span span, Callable<void(Piece&)> visit);
  void each_of(File& file, uint32_t first_region, uint32_t last_region,
               Callable<void(Piece&)> visit);

 private:
  struct StartOf {
    using type = uint64_t;
    type operator()(const Piece& piece) const { return piece.span.start; }
  };
  struct RegionOf {
    using type = std::pair<File*, uint32_t>;
    type operator()(const Piece& piece) const { return {piece.file, piece.region}; }
  };
  template <Piece::Hook Piece::*Member, class Key>
  using Set =
      boost::intrusive::multiset<Piece, boost::intrusive::member_hook<Piece, Piece::Hook, Member>,
                                 boost::intrusive::key_of_value<Key>>;
  using AddressSet = Set<&Piece::by_address, StartOf>;

  AddressSet& set_for(const Piece& piece) {
    return by_address_[std::bit_width(piece.span.bytes()) - 1];
  }
  void recycle(void* room) { spare_ = new (room) Spare{spare_}; }

  // By the power of two of their lengths, which bounds how far back a search must start.
  std::array<AddressSet, 64> by_address_;
  Set<&Piece::by_region, RegionOf> by_region_;
  struct Spare {
    Spare* next;
  }* spare_ = nullptr;
};

}  // namespace uroce::shim
