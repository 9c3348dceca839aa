// The answers that scripted faults force.
#pragma once

#include <array>

#include "common/reason.hpp"

namespace uroce::reasons {

using enum Answer;
using enum Volume;

constexpr auto faults = std::to_array<ReasonInfo>({
    {Reason::fault_rnr, "fault_rnr", rnr, recorded, "Fault {actual} forced this answer.",
     "`uroce fault clear` removes it."},
    {Reason::fault_nak_sequence, "fault_nak_sequence", nak_sequence, recorded,
     "Fault {actual} forced this answer.", "`uroce fault clear` removes it."},
    {Reason::fault_nak_invalid, "fault_nak_invalid", nak_invalid, recorded,
     "Fault {actual} forced this answer.", "`uroce fault clear` removes it."},
    {Reason::fault_nak_access, "fault_nak_access", nak_access, recorded,
     "Fault {actual} forced this answer.", "`uroce fault clear` removes it."},
    {Reason::fault_nak_operational, "fault_nak_operational", nak_operational, recorded,
     "Fault {actual} forced this answer.", "`uroce fault clear` removes it."},
    {Reason::fault_injected, "fault_injected", fault, recorded,
     "Fault {actual} ({field}) was applied.", "`uroce fault clear` removes it."},
});

}  // namespace uroce::reasons
