// Checks an ICRC, and names the sender's slip where one reproduces the wrong value exactly.
#pragma once

#include "common/refusal.hpp"

namespace uroce::explain {

// `ip` runs from an IP header with no options to the ICRC's end, and has at least a BTH. The
// EtherType gives `is_ipv4`, as the version field may be what is damaged.
Verdict check_icrc(Bytes ip, bool is_ipv4);

}  // namespace uroce::explain
