// What the kernel says of this process's mappings and pages. Nothing here allocates.
#pragma once

#include "verbs/shim/libc.hpp"
#include "verbs/shim/pins/span.hpp"

namespace uroce::shim {

struct Area {
  Span span;
  bool writable;
  bool shared;
  uint64_t offset;  // In its file.
  uint64_t inode;   // 0 if there is no file, but also for the System V segment whose id is 0.
};

// Visits each mapping that has pages in `span`, whole and in order. False if /proc does not tell.
bool each_area(Span span, Callable<void(const Area&)> visit);

class PageMap {
 public:
  static constexpr uint64_t file_or_shared = uint64_t{1} << 61;
  static constexpr uint64_t swapped = uint64_t{1} << 62;
  static constexpr uint64_t present = uint64_t{1} << 63;

  PageMap();
  PageMap(const PageMap&) = delete;
  ~PageMap() { close_own(fd_); }

  // Calls `visit(address, bits)` for each page. False if /proc does not tell.
  bool each_page(Span span, Callable<void(uint64_t, uint64_t)> visit) const;

 private:
  int fd_;
};

}  // namespace uroce::shim
