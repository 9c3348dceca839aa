// Tells a second sighting of one packet from a packet that was sent again. A host shows a packet on
// each interface that it passes, and a mirror may show it as it enters the switch and as it leaves.
#pragma once

#include <deque>
#include <unordered_map>
#include <vector>

#include "common/ids.hpp"
#include "explain/input/record.hpp"

namespace uroce::explain {

class Copies {
 public:
  // The record is a RoCEv2 packet whose IP header has `ip_bytes`.
  bool is_copy(const Record& record, size_t ip_bytes);

 private:
  struct Sighting {
    uint64_t place = 0;
    Nanoseconds time = 0;
    uint64_t serial = 0;   // Among all packets.
    uint64_t ordinal = 0;  // Among its sender's, copies aside.
    size_t rest_bytes = 0;
    uint64_t rest_digest = 0;  // No CRC, which over bytes that end in their ICRC is a constant.
    bool has_copy = false;
  };

  struct Latest {
    uint64_t serial = 0;
    Psn psn{};
  };

  // What one host sends to another. Pairs of hosts may share one, which only blurs it.
  struct Sender {
    uint64_t packets = 0;
    uint64_t copies = 0;
    Nanoseconds first_time = 0;
    Latest request{};
    Latest response{};
    uint64_t latest_repair = 0;  // The serial of a NAK, or of a request that goes back.
  };

  Sender& sender_of(Bytes source, Bytes destination);
  static bool is_second_sighting(const Sighting& first, const Record& record, const Sender& sender,
                                 bool was_provoked);

  std::unordered_map<uint64_t, Sighting> sightings_;
  std::deque<uint64_t> order_;
  std::vector<Sender> senders_{509};
  uint64_t serial_ = 0;
};

}  // namespace uroce::explain
