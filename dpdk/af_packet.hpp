// What a process must have before DPDK's af_packet driver can open a kernel interface.
#pragma once

#include <string>

namespace uroce::dpdk {

// Throws std::runtime_error if it lacks the privilege, or the interface is not there.
void require_packet_socket(const std::string& interface);
// How many frames a port's RX and TX ring each get. Throws std::runtime_error if the limit on
// locked memory leaves room for none.
size_t packet_ring_frames();

}  // namespace uroce::dpdk
