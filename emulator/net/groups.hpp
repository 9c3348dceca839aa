// The multicast groups that the port is in. Where the kernel shares the link it joins them, so that
// our leaving takes no group from the host's other sockets. Elsewhere a GroupReporter speaks.
#pragma once

#include "common/fd.hpp"
#include "emulator/net/group_reporter.hpp"

namespace uroce::emulator {

class Groups {
 public:
  Groups(EventLoop& loop, const PortState& port, const GroupReporter::Send& send);

  // The membership lasts while any pointer that was returned for the group does.
  // `kernel_link` is the index of the interface on which the kernel may join, or 0.
  std::shared_ptr<void> join(const Ip& group, unsigned kernel_link);
  void on_link_up();
  // Returns false if the frame is no query for this port.
  bool on_frame(const wire::Envelope& frame);

 private:
  struct State;

  const PortState& port_;
  std::shared_ptr<State> state_;  // A membership may outlast it.
};

}  // namespace uroce::emulator
