// The libc calls on descriptors. For any that is not a device, each is one table look-up more.
#include <fcntl.h>
#include <linux/close_range.h>
#include <linux/netlink.h>

#include <cstdarg>
#include <cstdlib>

#include "verbs/shim/file.hpp"
#include "verbs/shim/libc.hpp"

using namespace uroce::shim;

namespace {

int duplicated(int original, int copy) {
  duplicate(original, copy);
  return copy;
}

template <class Fcntl>
int control(Fcntl* next, int fd, int command, va_list arguments) {
  const int result = next(fd, command, va_arg(arguments, void*));
  return command == F_DUPFD || command == F_DUPFD_CLOEXEC ? duplicated(fd, result) : result;
}

}  // namespace

UROCE_HOOK(ssize_t, write, (int fd, const void* data, size_t size)) {
  const File* file = peek(fd);
  if (file == nullptr) return next_write()(fd, data, size);
  const uroce::Bytes command(static_cast<const uint8_t*>(data), size);
  const int error = file->kind == Kind::uverbs ? write_uverbs(fd, command) : write_cm(fd, command);
  return error == 0 ? static_cast<ssize_t>(size) : fail(error);
}

UROCE_HOOK(int, close, (int fd)) {
  forget(static_cast<unsigned>(fd), static_cast<unsigned>(fd));
  return next_close()(fd);
}

UROCE_HOOK(int, close_range, (unsigned first, unsigned last, int flags)) {
  if ((flags & CLOSE_RANGE_CLOEXEC) == 0) forget(first, last);
  return next_close_range()(first, last, flags);
}

UROCE_HOOK(void, closefrom, (int first)) {
  forget(static_cast<unsigned>(first), ~0U);
  next_closefrom()(first);
}

UROCE_HOOK(int, dup, (int fd)) { return duplicated(fd, next_dup()(fd)); }
UROCE_HOOK(int, dup2, (int fd, int copy)) { return duplicated(fd, next_dup2()(fd, copy)); }
UROCE_HOOK(int, dup3, (int fd, int copy, int flags)) {
  return duplicated(fd, next_dup3()(fd, copy, flags));
}

UROCE_HOOK(int, fcntl, (int fd, int command, ...)) {
  va_list arguments;
  va_start(arguments, command);
  const int result = control(next_fcntl(), fd, command, arguments);
  va_end(arguments);
  return result;
}

UROCE_HOOK(int, fcntl64, (int fd, int command, ...)) {
  va_list arguments;
  va_start(arguments, command);
  const int result = control(next_fcntl64(), fd, command, arguments);
  va_end(arguments);
  return result;
}

// Where NETLINK_RDMA works, libibverbs asks the kernel for its devices and never reads the tree.
UROCE_HOOK(int, socket, (int domain, int type, int protocol)) {
  if (domain == AF_NETLINK && protocol == NETLINK_RDMA &&
      std::getenv(uroce::protocol::sysfs_variable) != nullptr) {
    return fail(EPROTONOSUPPORT);
  }
  return next_socket()(domain, type, protocol);
}

// ioctl() needs no hook: the kernel answers the verbs ioctl on a memfd with ENOTTY, and libibverbs
// then falls back to write().

// A signal handler may make the first call of one of these, and dlsym() is not safe there.
[[gnu::constructor]] static void find_signal_safe_functions() {
  next_write();
  next_close();
  next_dup();
  next_dup2();
  next_fcntl();
  next_fcntl64();
  next_socket();
}
