// Makes a record of each packet in a long datagram, as a capture on the wire would have had them.
#pragma once

#include <vector>

#include "explain/input/record.hpp"
#include "transport/wire/long_datagram.hpp"

namespace uroce::explain {

struct SplitCounts {
  uint64_t frames = 0;    // That were split.
  uint64_t packets = 0;   // In those, seen or not.
  uint64_t hiding = 0;    // Frames in which the snap length hides packets, or may.
  uint64_t left_out = 0;  // Those of them that show no packet at all.
};

class Splitter {
 public:
  // Calls `take` with the record, or else with each packet that it shows. Returns true if the snap
  // length may hide others.
  template <class Take>
  bool split(const Record& record, Take take) {
    const Shown shown = examine(record);
    for (size_t index = 0; index < shown.packets; ++index)
      take(shown.datagram ? segment_of(record, *shown.datagram, index) : record);
    return shown.hides_more;
  }
  const SplitCounts& counts() const { return counts_; }

 private:
  struct Shown {
    std::optional<wire::LongDatagram> datagram{};
    size_t packets = 1;
    bool hides_more = false;
  };

  Shown examine(const Record& record);
  // Its bytes last until the next call.
  Record segment_of(const Record& record, const wire::LongDatagram& datagram, size_t index);

  std::vector<uint8_t> buffer_;
  size_t latest_segment_bytes_ = 0;
  SplitCounts counts_;
};

}  // namespace uroce::explain
