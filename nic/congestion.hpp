// What congestion does to a frame: a mark, or a drop.
#pragma once

#include "nic/frame.hpp"
#include "transport/wire/packet.hpp"

namespace uroce::nic {

// Sets the ECN field of the packet in `frame` to CE. The ICRC does not cover it.
void mark_congestion(uint8_t* frame, const wire::Envelope& packet);
// The same, but only if the frame is ECN-capable and not yet marked. Returns whether it was.
bool mark_if_capable(MutableBytes frame);

// Tells of a frame that a full output of the switch has dropped.
Incident overflow_incident(Bytes frame, const Label& label);

}  // namespace uroce::nic
