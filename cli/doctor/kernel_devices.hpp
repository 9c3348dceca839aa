// The kernel's own RoCE devices. It is asked over netlink, because /sys may show another network
// namespace, or under `uroce run` the daemon's device.
#pragma once

#include <optional>
#include <string>

namespace uroce::cli::doctor {

// The name of the one that is on this namespace's interface with that index.
std::optional<std::string> kernel_roce_device_on(unsigned interface);

}  // namespace uroce::cli::doctor
