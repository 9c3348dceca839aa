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

bool EventPipe::post_to(int pipe, Bytes event) const {
  const auto written = [&] { return write(pipe, event.data(), event.size()) == std::ssize(event); };
  if (written()) return true;
  if (errno != EAGAIN) return false;
  if (fcntl(pipe, F_SETPIPE_SZ, largest_bytes) > 0 && written()) return true;
  ++lost_;
  return false;
}

// Through a descriptor of its own, as fd() may have hung up.
uint32_t EventPipe::purge(size_t event_bytes, uint64_t element) const {
  const Fd pipe = reopen(O_RDWR);
  int unread = 0;
  if (ioctl(pipe.get(), FIONREAD, &unread) != 0 || unread == 0) return 0;
  std::vector<uint8_t> events(static_cast<size_t>(unread));
  const ssize_t size = read(pipe.get(), events.data(), events.size());
  uint32_t purged = 0;
  for (size_t at = 0; std::cmp_less_equal(at + event_bytes, size); at += event_bytes) {
    if (load<uint64_t>(&events[at]) == element || !post_to(pipe.get(), {&events[at], event_bytes}))
      ++purged;
  }
  return purged;
}

// An O_PATH descriptor is no writer, but the pipe can still be opened through it.
void EventPipe::hang_up() const {
  if (const Fd handle = reopen(O_PATH)) dup3(handle.get(), fd(), O_CLOEXEC);
}

}  // namespace uroce::verbs
