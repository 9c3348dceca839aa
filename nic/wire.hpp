// What a NIC sends on and receives from: a queue of a DPDK port, a UDP socket, a port of the
// switch, or a simulator's network. One thread uses it, and no call waits.
#pragma once

#include <functional>
#include <span>

#include "nic/frame.hpp"
#include "nic/timetable.hpp"

namespace uroce::nic {

// A device's links into the switch, as its pipelines see them.
struct Uplinks {
  const bool is_timed;  // The common one has a rate or a delay.
  Timetable common{};
  Timetable of_runs{};
};

class Wire {
 public:
  virtual ~Wire() = default;

  // How many bursts a pass receives and transmits in one go. Where each call may switch to the
  // peer's thread, a larger batch saves more than it costs in the cache.
  virtual size_t bursts_at_once() const { return 1; }
  // Fills the start of `frames`, at most max_burst, and returns how many. The caller owns them.
  virtual size_t receive(std::span<Frame> frames) = 0;
  // Takes the first of `frames`, at most those bursts, and returns how many. The rest wait.
  virtual size_t transmit(std::span<const Frame> frames) = 0;
  // After a transmit() that took nothing: waiting would not help its first frame.
  virtual bool refused_frame() const { return false; }
  // The frames that it did not take will not be offered again.
  virtual void withdraw() {}
  // Null unless it leads to the switch. Then its far ends are devices in this process, which get
  // each frame with its label.
  virtual Uplinks* uplinks() { return nullptr; }
  bool is_internal() { return uplinks() != nullptr; }
  // It is a UDP socket. Its frames leave from port 4791, and it seals them itself, as only it knows
  // the identification that the kernel will give each.
  virtual bool is_socket() const { return false; }

  // The wire calls this on its thread, for a frame that it took and that was then lost.
  std::function<void(const Incident&)> report{};
};

}  // namespace uroce::nic
