#include "verbs/shim/pins/paging.hpp"

#include <sys/mman.h>

#include "common/own_commands.hpp"
#include "verbs/shim/file.hpp"
#include "verbs/shim/pins/heap.hpp"
#include "verbs/shim/pins/pins.hpp"

namespace uroce::shim {

// In steps, as each holds the lock on the process's mappings. Once another thread waits to change
// them, so does an lcore that copies.
bool populate(Span span, bool to_write) {
  constexpr uint64_t step = 1U << 20;
  constexpr int populate_read = 22;
  constexpr int populate_write = 23;
  const int advice = to_write ? populate_write : populate_read;
  // Before Linux 5.14 it can only be told whether they are mapped.
  if (kernel(SYS_madvise, 0, 0, advice) != 0)
    return kernel(SYS_msync, span.start, span.bytes(), MS_ASYNC) == 0;
  for (uint64_t at = span.start; at < span.end; at += step) {
    if (kernel(SYS_madvise, at, std::min(step, span.end - at), advice) != 0) return false;
  }
  return true;
}

// The faults may be slow, so they come before the lock.
int bring_in(File& file, const ErrandOrder& order, uint64_t number) {
  const bool to_write = order.kind == ErrandOrder::Kind::write_pages;
  const auto pages_until = [&](uint64_t end) {
    const Span span = Span::around(order.start, end - order.start);
    return !span.empty() && populate(span, to_write) ? span : Span{};
  };
  Span span = pages_until(order.wanted_end);
  if (span.empty() && order.wanted_end != order.end) span = pages_until(order.end);
  if (!span.empty()) watch_heap(span);
  Pins pins;
  const int error = span.empty() ? EFAULT : pins.reserve() ? 0 : ENOMEM;
  if (error != 0) span = {};
  Answer answer;
  file.ask(protocol::FinishErrand{number, span.start, span.end, to_write, error}, answer);
  pins.add_on_demand(file, span);
  return error;
}

}  // namespace uroce::shim
