// For calls that do not say which pages they release: looks afterwards for those that went.
#pragma once

#include "verbs/shim/pins/pins.hpp"

namespace uroce::shim {

void drop_unmapped(Span span, ReleasedBy call);
// Private pages with no file behind them, which are neither in memory nor swapped out.
void drop_discarded(ReleasedBy call);

}  // namespace uroce::shim
