// Faults pages in: all of a region as it is registered, or those of on-demand regions as they are
// needed.
#pragma once

#include "common/errand_order.hpp"
#include "verbs/shim/pins/span.hpp"

namespace uroce::shim {

struct File;

// False if some page is not mapped, or not with that protection.
bool populate(Span span, bool to_write);
// Faults the order's pages in, and tells the daemon, which hears again before they go. `number` is
// the errand's, or protocol::FinishErrand::no_errand. Returns 0 or an errno.
int bring_in(File& file, const ErrandOrder& order, uint64_t number);

}  // namespace uroce::shim
