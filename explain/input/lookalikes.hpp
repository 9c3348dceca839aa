// Finds RDMA in a frame that the decoder does not take, so that it is not passed over in silence.
#pragma once

#include <optional>

#include "explain/input/record.hpp"

namespace uroce::explain {

// The UDP port of an IP packet that has a BTH behind it.
std::optional<uint16_t> port_of_lookalike(const Record& record);
// Is there a RoCE packet at any offset, as behind a header that is not known?
bool hides_roce(const Record& record);

}  // namespace uroce::explain
