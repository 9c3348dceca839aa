// Which port a device is to have, as the config or the command line gives it.
#pragma once

#include <optional>
#include <string>

#include "common/address.hpp"

namespace uroce::dpdk {

enum class PortKind { loopback, iface, vdev, pci, link, udp };

struct PortOptions {
  PortKind kind = PortKind::loopback;
  std::string name;  // An interface, devargs, a PCI address or a link.
  std::optional<Mac> mac;
  std::optional<uint32_t> mtu;
  std::optional<uint32_t> socket_buffer{};  // Of a --udp port, in bytes.
  unsigned queues = 1;                      // At most; the device may have fewer.
};

}  // namespace uroce::dpdk
