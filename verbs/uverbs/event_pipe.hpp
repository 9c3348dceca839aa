// A pipe from which libibverbs reads fixed-size events: a completion channel, or async_fd.
#pragma once

#include <atomic>

#include "common/bytes.hpp"
#include "common/fd.hpp"

namespace uroce::verbs {

// Counts the events that found their pipe full, until someone takes the count to report it.
using LostEvents = std::atomic<uint32_t>;

class EventPipe {
 public:
  static constexpr int largest_bytes = 1 << 20;

  // `reader` becomes the client's end.
  EventPipe(Fd& reader, LostEvents& lost);

  int fd() const { return writer_.get(); }
  // Identifies the pipe, whichever descriptor the client has for it.
  uint64_t inode() const;
  // Another way in, with flags of its own.
  Fd reopen(int flags) const;

  // Never blocks. Returns false if the client has left the pipe full, or has gone.
  bool post(Bytes event) const { return post_to(fd(), event); }
  // Takes back the unread events whose first 8 bytes are `element`, and returns how many.
  uint32_t purge(size_t event_bytes, uint64_t element) const;
  // Once the client has read the events that are there, its reads fail and do not wait. Nothing
  // more can be posted. Another thread may be posting or purging meanwhile.
  void hang_up() const;

 private:
  bool post_to(int pipe, Bytes event) const;

  Fd writer_;
  LostEvents& lost_;
};

}  // namespace uroce::verbs
