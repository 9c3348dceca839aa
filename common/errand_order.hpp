// Work on registered memory that may take long, so that no lcore may do it.
#pragma once

#include <cstdint>

namespace uroce {

struct ErrandOrder {
  enum class Kind : uint32_t {
    read_pages,   // Bring them in, fit to be read.
    write_pages,  // Fit to be written too.
    persist,      // Write the bytes to their file.
    persist_any,  // The same, in a range that may have holes.
  };

  Kind kind{};
  uint64_t start = 0;
  uint64_t end = 0;
  uint64_t wanted_end = 0;  // The pages up to here will be needed next, and may be missing.

  bool is_for_pages() const { return kind <= Kind::write_pages; }
  bool operator==(const ErrandOrder&) const = default;
};

}  // namespace uroce
