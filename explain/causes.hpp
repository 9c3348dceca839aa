// The causes of a NAK that its request, and what the responder took before, leave possible.
#pragma once

#include "explain/findings.hpp"

namespace uroce::explain {

// The request, or its whole stream, may be unknown.
std::vector<PossibleCause> causes_of(uint8_t syndrome, const Request* request,
                                     const Stream* stream);

}  // namespace uroce::explain
