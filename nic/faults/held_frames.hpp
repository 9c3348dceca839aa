// The frames that faults delay on one thread. They are copied out of the pool's buffers, so a long
// delay starves no device of those.
#pragma once

#include <map>

#include "nic/faults/matcher.hpp"
#include "nic/pool.hpp"
#include "transport/wire/route.hpp"

namespace uroce::nic {

// Where a frame meets the faults.
struct Crossing {
  Direction direction;
  Party party;
  const qp::Attributes* attributes = nullptr;  // Null if the party has no QP, as the CM has none.
  wire::Reach reach = wire::Reach::wire;       // Of a frame that goes out.
};

class HeldFrames {
 public:
  static constexpr size_t most = 65'536;
  static constexpr size_t most_for_user = most / 4;

  // Takes a frame whose delay has ended, or returns false if it has no room for it yet.
  using Release = std::function<bool(const Frame&, wire::Reach)>;
  enum class Wait : uint8_t {
    none,  // It goes in the next pass, and is not held to its user's limit.
    for_time,
    for_next,  // It follows the next frame of its QP, if that comes sooner.
  };

  HeldFrames(Pool& pool, FaultMatcher::SpareDraws draws) : pool_(pool), draws_(draws) {}

  // Keeps a copy. Returns false if there is no room or no memory for it.
  bool hold(const Frame& frame, const Crossing& crossing, Wait wait, Time until);
  // A frame has passed there.
  void let_overtaken_go(const Crossing& crossing, Time now);
  Time next_release() const { return next_release_; }
  Time next_release(unsigned device) const;
  void release(unsigned device, Direction direction, Time now, const Release& take);

 private:
  struct Held {
    std::vector<uint8_t> bytes;
    Frame frame;  // Without its buffer.
    Crossing crossing;
    Wait wait;
  };
  // Those of one device and direction.
  struct Line {
    using Frames = std::multimap<Time, Held>;

    Time next_release() const;
    void erase(Frames::iterator held);

    Frames frames;
    std::multimap<Qpn, Frames::iterator> awaiting_next;
    Time retry_at{};  // The first found no room.
  };

  bool offer(const Held& held, const Release& take);

  Pool& pool_;
  FaultMatcher::SpareDraws draws_;
  std::map<std::pair<unsigned, Direction>, Line> lines_;
  std::map<uint32_t, size_t> counts_;  // By user.
  size_t count_ = 0;
  Time next_release_ = never;
};

}  // namespace uroce::nic
