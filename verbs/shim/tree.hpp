// The daemon's sysfs tree, as far as this process's view of it goes.
#pragma once

#include <cstdint>
#include <optional>

namespace uroce::shim {

// A path in the tree. It allocates nothing.
class TreePath {
 public:
  TreePath() { text_[0] = '\0'; }
  explicit TreePath(const char* within, const char* more = "") { assign(within, more); }

  // `within` starts with a slash. Returns false, and is empty, if there is no tree or no room.
  bool assign(const char* within, const char* more = "");

  const char* get() const { return text_; }
  bool exists() const;  // It keeps errno.
  // The decimal number that the file holds, or else nothing, with errno set.
  std::optional<uint64_t> number() const;

 private:
  char text_[512];
};

}  // namespace uroce::shim
