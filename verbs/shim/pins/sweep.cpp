// The lock is held from before the look, so no page that is registered meanwhile is taken for gone.
#include "verbs/shim/pins/sweep.hpp"

#include <utility>

#include "verbs/shim/pins/layout.hpp"

namespace uroce::shim {

void drop_unmapped(Span span, ReleasedBy call) {
  if (!Pins::exist()) return;
  Pins pins;
  if (!pins.touch(span)) return;
  uint64_t next = span.start;
  const bool seen = each_area(span, [&](const Area& area) {
    pins.drop({next, area.span.start}, call);
    next = area.span.end;
  });
  if (seen) pins.drop({next, span.end}, call);
}

void drop_discarded(ReleasedBy call) {
  if (!Pins::exist()) return;
  Pins pins;
  const PageMap pages;
  each_area(Span::everything(), [&](const Area& area) {
    if (area.shared || area.inode != 0) return;
    Span registered{UINT64_MAX, 0};
    pins.each_in(area.span, [&](Span part) {
      registered = {std::min(registered.start, part.start), std::max(registered.end, part.end)};
    });
    Span run;
    pages.each_page(registered, [&](uint64_t address, uint64_t bits) {
      if ((bits & (PageMap::present | PageMap::swapped)) != 0) return;
      if (run.end != address) pins.drop(std::exchange(run, {address, address}), call);
      run.end += page_bytes();
    });
    pins.drop(run, call);
  });
}

}  // namespace uroce::shim
