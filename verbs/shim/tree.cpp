#include "verbs/shim/tree.hpp"

#include <fcntl.h>

#include <charconv>
#include <cstring>

#include "verbs/shim/environment.hpp"
#include "verbs/shim/libc.hpp"

namespace uroce::shim {

bool TreePath::assign(const char* within, const char* more) {
  const char* root = sysfs_root();
  text_[0] = '\0';
  if (root == nullptr ||
      std::strlen(root) + std::strlen(within) + std::strlen(more) >= sizeof text_)
    return false;
  stpcpy(stpcpy(stpcpy(text_, root), within), more);
  return true;
}

bool TreePath::exists() const {
  const KeptErrno kept;
  return kernel(SYS_faccessat, AT_FDCWD, text_, F_OK) == 0;
}

std::optional<uint64_t> TreePath::number() const {
  const auto file = static_cast<int>(kernel(SYS_openat, AT_FDCWD, text_, O_RDONLY | O_CLOEXEC));
  if (file < 0) return std::nullopt;
  char digits[24];
  const long size = kernel(SYS_read, file, digits, sizeof digits);
  close_own(file);
  uint64_t value = 0;
  if (size > 0 && std::from_chars(digits, digits + size, value).ec == std::errc{}) return value;
  errno = ENODEV;
  return std::nullopt;
}

}  // namespace uroce::shim
