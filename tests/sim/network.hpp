// A network that loses, duplicates and delays frames until its storm ends.
#pragma once

#include <map>
#include <optional>

#include "tests/sim/random.hpp"
#include "tests/sim/rig/memory.hpp"

namespace uroce::sim {

struct Weather {
  Duration latency{};
  unsigned loss = 0;  // These three are percentages.
  unsigned duplication = 0;
  unsigned reordering = 0;
  Duration longest_delay{};
  Time outage_from = never;  // Everything is lost in between.
  Time outage_until = never;
  Time calm_at{};             // Scripted faults end then too, and every port is up.
  Duration scripted_delay{};  // That of the faults delay and reorder.
  unsigned most_copies = 2;   // Of one frame, that may arrive.

  // No frame that met a fault is still under way, and each port has had a pass since it came up.
  Time quiet_at() const {
    return calm_at + longest_delay + 2 * scripted_delay + latency + std::chrono::microseconds(20);
  }
};

enum class Fate : uint8_t { delivered, lost, duplicated, delayed };

// A frame's way: it arrives never, once or twice.
struct Passage {
  unsigned to = 0;
  Time sent{};
  std::vector<Time> arrivals{};
  rig::Buffer frame{};
};

class Network {
 public:
  Network(const Weather& weather, Random& random, size_t hosts)
      : weather_(weather), random_(random), inbound_(hosts + 1) {}

  Fate carry(Time now, unsigned to, rig::Buffer frame) {
    const Fate fate = choose_fate(now);
    const Time on_time = now + weather_.latency;
    std::optional<Time> late;
    if (fate == Fate::duplicated || fate == Fate::delayed) {
      late = on_time + random_.up_to(weather_.longest_delay);
      inbound_[to].emplace(*late, frame);
    }
    const bool is_on_time = fate == Fate::duplicated || fate == Fate::delivered;
    if (passages != nullptr) {
      Passage& passage = passages->emplace_back(Passage{to, now, {}, frame});
      if (is_on_time) passage.arrivals.push_back(on_time);
      if (late) passage.arrivals.push_back(*late);
    }
    if (is_on_time) inbound_[to].emplace(on_time, std::move(frame));
    return fate;
  }

  Time next_arrival(unsigned at) const {
    return inbound_[at].empty() ? never : inbound_[at].begin()->first;
  }

  std::vector<rig::Buffer> take(Time now, unsigned at, size_t most) {
    std::vector<rig::Buffer> frames;
    while (frames.size() < most && next_arrival(at) <= now) {
      frames.push_back(std::move(inbound_[at].extract(inbound_[at].begin()).mapped()));
    }
    return frames;
  }

  bool is_empty() const {
    return std::ranges::all_of(inbound_, [](const auto& frames) { return frames.empty(); });
  }

  std::vector<Passage>* passages = nullptr;  // If set, it gets every frame.

 private:
  Fate choose_fate(Time now) {
    if (now >= weather_.calm_at) return Fate::delivered;
    if (now >= weather_.outage_from && now < weather_.outage_until) return Fate::lost;
    if (random_.percent(weather_.loss)) return Fate::lost;
    if (random_.percent(weather_.duplication)) return Fate::duplicated;
    return random_.percent(weather_.reordering) ? Fate::delayed : Fate::delivered;
  }

  Weather weather_;
  Random& random_;
  std::vector<std::multimap<Time, rig::Buffer>> inbound_;  // By host number.
};

}  // namespace uroce::sim
