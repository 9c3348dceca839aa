// The libc calls on descriptors. For any that is not the shim's, each is a look-up more.
#include <fcntl.h>
#include <linux/close_range.h>

#include <algorithm>
#include <cstdarg>

#include "verbs/shim/file.hpp"
#include "verbs/shim/system_calls.hpp"

using namespace uroce::shim;

namespace {

// Each does what a libc function and its system call have in common. `call` is either.

// Of the shim's own it says that they closed: programs find them in /proc/self/fd, and expect that.
template <class Call>
int closing(int fd, Call call) {
  if (OwnDescriptor::is_own(fd)) return 0;
  forget(static_cast<unsigned>(fd), static_cast<unsigned>(fd));
  return static_cast<int>(call());
}

int closing_range(unsigned first, unsigned last, int flags,
                  Callable<int(unsigned, unsigned)> call) {
  if ((flags & CLOSE_RANGE_CLOEXEC) != 0) return call(first, last);
  forget(first, last);
  return OwnDescriptor::close_others(first, last, call);
}

int duplicated(int original, long copy) {
  duplicate(original, static_cast<int>(copy));
  return static_cast<int>(copy);
}

template <class Call>
int replacing(int original, int copy, Call call) {
  return OwnDescriptor::make_way(copy) ? duplicated(original, call()) : fail(EMFILE);
}

template <class Call>
auto controlling(int fd, int command, Call call) -> decltype(call()) {
  if ((command == F_SETFD || command == F_SETFL) && OwnDescriptor::is_own(fd)) return 0;
  return command == F_DUPFD || command == F_DUPFD_CLOEXEC ? duplicated(fd, call()) : call();
}

template <class Fcntl>
int control(Fcntl* next, int fd, int command, va_list arguments) {
  void* argument = va_arg(arguments, void*);
  return controlling(fd, command, [&] { return next(fd, command, argument); });
}

}  // namespace

long uroce::shim::around_descriptor_call(const SystemCall& call) {
  const auto first = static_cast<int>(call.arguments[0]);
  const auto second = static_cast<int>(call.arguments[1]);
  const auto third = static_cast<int>(call.arguments[2]);
  switch (call.number) {
    case SYS_close: return closing(first, call);
    case SYS_close_range:
      return closing_range(first, second, third, [&](unsigned from, unsigned to) {
        return static_cast<int>(kernel(SYS_close_range, from, to, third));
      });
    case SYS_dup: return duplicated(first, call());
    case SYS_fcntl: return controlling(first, second, call);
    default: return replacing(first, second, call);
  }
}

UROCE_HOOK(ssize_t, write, (int fd, const void* data, size_t size)) {
  const File* file = peek(fd);
  if (file == nullptr || file->node.kind == Kind::netlink) return next_write()(fd, data, size);
  const uroce::Bytes command(static_cast<const uint8_t*>(data), size);
  const int error =
      file->node.kind == Kind::uverbs ? write_uverbs(fd, command) : write_cm(fd, command);
  return error == 0 ? static_cast<ssize_t>(size) : fail(error);
}

UROCE_HOOK(int, close, (int fd)) {
  return closing(fd, [&] { return next_close()(fd); });
}

UROCE_HOOK(int, close_range, (unsigned first, unsigned last, int flags)) {
  return closing_range(first, last, flags, [&](unsigned from, unsigned to) {
    return next_close_range()(from, to, flags);
  });
}

UROCE_HOOK(void, closefrom, (int first)) {
  closing_range(std::max(first, 0), ~0U, 0, [](unsigned from, unsigned to) {
    if (to == ~0U) {
      next_closefrom()(static_cast<int>(from));
    } else {
      while (from <= to) close_own(static_cast<int>(from++));
    }
    return 0;
  });
}

UROCE_HOOK(int, dup, (int fd)) { return duplicated(fd, next_dup()(fd)); }
UROCE_HOOK(int, dup2, (int fd, int copy)) {
  return replacing(fd, copy, [&] { return next_dup2()(fd, copy); });
}
UROCE_HOOK(int, dup3, (int fd, int copy, int flags)) {
  return replacing(fd, copy, [&] { return next_dup3()(fd, copy, flags); });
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

// ioctl() needs no hook: the kernel answers the verbs ioctl on a memfd with ENOTTY, and libibverbs
// then falls back to write().
