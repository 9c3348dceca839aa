// What can be asked of a port's kernel interface before DPDK starts.
#pragma once

#include "emulator/config/config.hpp"
#include "emulator/net/netlink.hpp"

namespace uroce::emulator {

// Empty if the port has no kernel interface.
std::string kernel_name_of(const dpdk::PortOptions& options);

// The first of the addresses that the config gives which the kernel does not have on that link.
std::optional<Cidr> address_unknown_to(Netlink& netlink, const KernelLink& link,
                                       const PortConfig& config);

// Checks that the port's kernel interface exists, before DPDK starts. An af_packet vdev becomes
// that interface, so that it gets the settings it needs.
void check_port(PortConfig& config);

}  // namespace uroce::emulator
