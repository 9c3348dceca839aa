#include "verbs/shim/pins/layout.hpp"

#include <fcntl.h>

#include <cstdlib>
#include <span>
#include <utility>

namespace uroce::shim {
namespace {

int open_to_read(const char* path) {
  return static_cast<int>(kernel(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC));
}

// "7f00-7f08 rw-s 00001000 00:01 1234 ..."
Area parse_area(char* text) {
  const auto number = [&](int base) {
    const uint64_t value = std::strtoull(text, &text, base);
    ++text;
    return value;
  };
  Area area{.span = {number(16), number(16)}, .writable = text[1] == 'w', .shared = text[3] == 's'};
  text += 5;
  area.offset = number(16);
  number(16);
  number(16);
  area.inode = number(10);
  return area;
}

}  // namespace

bool each_area(Span span, Callable<void(const Area&)> visit) {
  const KeptErrno kept;
  const int fd = open_to_read("/proc/thread-self/maps");
  char block[1024];
  char line[128]{};  // Its start, which has all but the path.
  size_t used = 0;
  bool passed = false;
  long count = 0;
  while (!passed && (count = kernel(SYS_read, fd, block, sizeof block)) > 0) {
    for (const char letter : std::span(block, static_cast<size_t>(count))) {
      if (letter != '\n') {
        if (used + 1 < sizeof line) line[used++] = letter;
        continue;
      }
      line[std::exchange(used, 0)] = '\0';
      const Area area = parse_area(line);
      passed = area.span.start >= span.end;
      if (!(area.span & span).empty()) visit(area);
    }
  }
  close_own(fd);
  return count >= 0;
}

PageMap::PageMap() : fd_(open_to_read("/proc/thread-self/pagemap")) {}

bool PageMap::each_page(Span span, Callable<void(uint64_t, uint64_t)> visit) const {
  uint64_t entries[256];
  for (uint64_t address = span.start; address < span.end;) {
    const uint64_t pages = std::min((span.end - address) / page_bytes(), std::size(entries));
    const long count = kernel(SYS_pread64, fd_, entries, pages * sizeof *entries,
                              address / page_bytes() * sizeof *entries);
    if (count <= 0) return false;
    for (const uint64_t bits : std::span(entries, static_cast<size_t>(count) / sizeof *entries)) {
      visit(address, bits);
      address += page_bytes();
    }
  }
  return true;
}

}  // namespace uroce::shim
