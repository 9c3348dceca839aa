// A capture point: it is shown the frames that cross a wire, with what became of them.
#pragma once

#include "nic/frame.hpp"

namespace uroce::nic {

// A frame that loops back is shown once, as it comes in.
struct FrameEvent {
  Direction direction;
  Bytes frame;
  Party party;
  std::optional<Party> sender{};      // Of a frame that came in from a device of this process.
  const Incident* verdict = nullptr;  // Why it was refused.
  std::optional<Refusal> fault{};     // The scripted fault that it met, on its way out or in.
  // A frame that crosses the switch is shown at each end. Who watches all devices takes only one
  // of those events, and who watches one device leaves out what never reached it.
  bool for_one_device = true;
  bool for_all_devices = true;
};

// It is called on the thread whose Worker has it, and must not block.
class FrameObserver {
 public:
  virtual ~FrameObserver() = default;
  virtual void on_frame(const FrameEvent& event) = 0;
};

}  // namespace uroce::nic
