// Finds the RoCEv2 packet in a captured frame, and hands it to the transport's parser.
#pragma once

#include <deque>
#include <unordered_map>
#include <vector>

#include "explain/reader.hpp"
#include "transport/wire/packet.hpp"

namespace uroce::explain {

struct Frame : wire::Packet {
  FrameNumber number{};
  Nanoseconds time = 0;
  Objection malformed{};
  Objection wrong_icrc{};
  bool parsed = false;
  // What the snap length left. Bytes beyond it read as 0, and sizes are those on the wire.
  bool whole = true;
  bool has_headers = true;  // All that the opcode puts after the BTH.
  size_t payload_held = 0;

  // No known slip explains its ICRC, so any of its fields may be wrong.
  bool is_damaged() const { return wrong_icrc && wrong_icrc->reason == Reason::icrc_mismatch; }
};

// A frame that was split counts as its first packet does, but any of its packets may be cut.
struct FrameCounts {
  uint64_t roce = 0;
  uint64_t other = 0;
  uint64_t roce_v1 = 0;
  uint64_t copies = 0;      // The same frame, on another interface.
  uint64_t cut = 0;         // By the snap length, after the BTH.
  uint64_t unreadable = 0;  // By the snap length, before the BTH's end.
};

class Decoder {
 public:
  // Returns false for a frame with nothing to examine. `frame` is new, and lasts until the next
  // call.
  bool decode(const Record& record, Frame& frame);
  const FrameCounts& counts() const { return counts_; }

 private:
  struct Sighting {
    uint64_t place = 0;
    Nanoseconds time = 0;
  };

  bool is_copy(const Record& record, size_t ip_bytes);
  bool was_roce_before_damage(const Record& record, size_t ip_bytes);
  void parse(Frame& frame);
  void take_in_icrc(Frame& frame, Bytes held);

  std::vector<uint8_t> buffer_;  // The frame as plain Ethernet, at its length on the wire.
  std::unordered_map<uint64_t, Sighting> sightings_;
  std::deque<uint64_t> sighting_order_;
  FrameCounts counts_;
};

}  // namespace uroce::explain
