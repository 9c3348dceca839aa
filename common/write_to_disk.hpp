// The errand of a persistent Flush, as the daemon and the shim both run it.
#pragma once

#include <sys/mman.h>

#include <algorithm>
#include <cerrno>

#include "common/errand_order.hpp"
#include "common/pages.hpp"

namespace uroce {

// Returns 0 or an errno. With ENOMEM, Linux has written all but the holes.
inline int write_to_disk(const ErrandOrder& order) {
  constexpr uint64_t above_all_mappings = uint64_t{1} << 57;
  const uint64_t start = page_down(order.start);
  const uint64_t end = std::max(start, std::min(order.end, above_all_mappings));
  if (msync(reinterpret_cast<void*>(start), end - start, MS_SYNC) == 0) return 0;
  return errno == ENOMEM && order.kind == ErrandOrder::Kind::persist_any ? 0 : errno;
}

}  // namespace uroce
