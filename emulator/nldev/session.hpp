// NETLINK_RDMA, as far as iproute2's `rdma` reads it. The shim passes each request on, and then
// asks for the messages of the answer one by one.
#pragma once

#include "emulator/daemon/daemon.hpp"

namespace uroce::emulator::nldev {

// It shows the devices of that view.
std::unique_ptr<Session> session(Daemon& daemon, const Credentials& caller, uint64_t view);

}  // namespace uroce::emulator::nldev
