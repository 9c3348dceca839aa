// A pipe from which libibverbs reads fixed-size events: a completion channel, or async_fd.
#pragma once

#include "common/bytes.hpp"
#include "common/fd.hpp"

namespace uroce::verbs {

class EventPipe {
 public:
  // `reader` becomes the client's end.
  explicit EventPipe(Fd& reader);

  int fd() const { return writer_.get(); }
  // Identifies the pipe, whichever descriptor the client has for it.
  uint64_t inode() const;
  // Another way in, with flags of its own.
  Fd reopen(int flags) const;

  // Never blocks. Returns false if the client has left a megabyte of events unread, or has gone.
  bool post(Bytes event) const;
  // Takes back the unread events whose first 8 bytes are `element`, and returns how many.
  uint32_t purge(size_t event_bytes, uint64_t element) const;

 private:
  Fd writer_;
};

}  // namespace uroce::verbs
