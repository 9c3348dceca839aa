// What the stages of one pipeline have in common.
#pragma once

#include "nic/port_state.hpp"
#include "nic/reporter.hpp"
#include "nic/wire.hpp"

namespace uroce::nic {

struct PortCounters {
  uint64_t rx_frames = 0;
  uint64_t rx_bytes = 0;
  uint64_t tx_frames = 0;
  uint64_t tx_bytes = 0;
  uint64_t looped_frames = 0;
  uint64_t looped_bytes = 0;
  uint64_t handed_over = 0;
  uint64_t tx_pauses = 0;

  template <class Visit>
  static void each(Visit visit) {
    visit("rx_frames", &PortCounters::rx_frames);
    visit("rx_frame_bytes", &PortCounters::rx_bytes);
    visit("tx_frames", &PortCounters::tx_frames);
    visit("tx_frame_bytes", &PortCounters::tx_bytes);
    visit("looped_frames", &PortCounters::looped_frames);
    visit("looped_bytes", &PortCounters::looped_bytes);
    visit("handed_over", &PortCounters::handed_over);
    visit("tx_pauses", &PortCounters::tx_pauses);
  }
};

// Leaves out the frames that travel only to be captured.
inline void count_frames(std::span<const Frame> frames, uint64_t& count, uint64_t& bytes) {
  for (const Frame& frame : frames) {
    if (frame.label.order == Label::Order::stay_lost) continue;
    ++count;
    bytes += frame.length;
  }
}

struct PipelineState {
  Backplane& backplane;
  const unsigned index;
  Worker& worker;
  Wire* const wire;  // Null if it sends through another pipeline.
  Mailbox& mailbox = backplane.mailboxes[index];
  PortState port{};
  Time now{};         // The host's, which links, faults and reports keep.
  Time device_now{};  // The same moment in the device's time.
  Reporter reporter{mailbox, worker, now};
  PortCounters counters{};
  bool paused = false;     // In this pass, something waited for room.
  Time admits_at = never;  // In this pass, something waited for this time on a link.
  // The host looks at the link only now and then, so frames may come before the port is up.
  bool heard_since_port_state = false;
};

}  // namespace uroce::nic
