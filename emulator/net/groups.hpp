// The multicast groups that the port is in. Where the kernel shares the link it joins them, so that
// our leaving takes no group from the host's other sockets. Elsewhere the NIC's agent speaks.
#pragma once

#include "common/fd.hpp"
#include "nic/agent.hpp"

namespace uroce::emulator {

class Groups {
 public:
  // `agent` is null on a port that cannot send its frames.
  explicit Groups(nic::Agent* agent);

  // The membership lasts while any pointer that was returned for the group does. Null if nobody can
  // join it.
  // `kernel_link` is the index of the interface on which the kernel may join, or 0.
  std::shared_ptr<void> join(const Ip& group, unsigned kernel_link);

 private:
  struct State;

  std::shared_ptr<State> state_;  // A membership may outlast it.
};

}  // namespace uroce::emulator
