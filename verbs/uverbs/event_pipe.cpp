#include "verbs/uverbs/event_pipe.hpp"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#include <vector>

namespace uroce::verbs {

EventPipe::EventPipe(Fd& reader, LostEvents& lost) : lost_(lost) {
  int ends[2];
  if (pipe2(ends, O_CLOEXEC) != 0) throw_errno("cannot create a pipe");
  reader = Fd(ends[0]);
  writer_ = Fd(ends[1]);
  fcntl(fd(), F_SETFL, O_NONBLOCK);
}

uint64_t EventPipe::inode() const {
  struct stat status {};
  fstat(fd(), &status);
  return status.st_ino;
}

Fd EventPipe::reopen(int flags) const {
  return Fd(
      open(("/proc/self/fd/" + std::to_string(fd())).c_str(), flags | O_NONBLOCK | O_CLOEXEC));
}

bool EventPipe::post(Bytes event) const {
  const auto written = [&] { return write(fd(), event.data(), event.size()) == std::ssize(event); };
  if (written()) return true;
  if (errno != EAGAIN) return false;
  if (fcntl(fd(), F_SETPIPE_SZ, largest_bytes) > 0 && written()) return true;
  ++lost_;
  return false;
}

uint32_t EventPipe::purge(size_t event_bytes, uint64_t element) const {
  int unread = 0;
  if (ioctl(fd(), FIONREAD, &unread) != 0 || unread == 0) return 0;
  const Fd reader = reopen(O_RDONLY);
  std::vector<uint8_t> events(static_cast<size_t>(unread));
  const ssize_t size = read(reader.get(), events.data(), events.size());
  uint32_t purged = 0;
  for (size_t at = 0; std::cmp_less_equal(at + event_bytes, size); at += event_bytes) {
    if (load<uint64_t>(&events[at]) == element || !post({&events[at], event_bytes})) ++purged;
  }
  return purged;
}

}  // namespace uroce::verbs
