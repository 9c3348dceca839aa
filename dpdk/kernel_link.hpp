// What the ports that share an interface with the kernel ask of it, and of their sockets.
#pragma once

#include <net/if.h>
#include <sys/socket.h>

#include <string>

#include "common/fd.hpp"

namespace uroce::dpdk {

template <class T>
void set_option(int fd, int level, int name, const T& value, const char* what) {
  if (setsockopt(fd, level, name, &value, sizeof value) != 0) throw_errno(what);
}

ifreq request_for(const std::string& interface);
// It is 0 if unknown. `socket` is any of the interface's network namespace.
uint32_t link_speed_mbps(int socket, const std::string& interface);

// Without CAP_NET_ADMIN, the kernel holds it to net.core.wmem_max or rmem_max.
inline void size_buffer(int fd, int forced_option, int option, int bytes, const char* what) {
  if (setsockopt(fd, SOL_SOCKET, forced_option, &bytes, sizeof bytes) != 0)
    set_option(fd, SOL_SOCKET, option, bytes, what);
}

}  // namespace uroce::dpdk
