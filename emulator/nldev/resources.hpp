// The device's objects, as `rdma resource` lists them.
#pragma once

#include <array>
#include <functional>

#include "emulator/device/device.hpp"
#include "emulator/nldev/attributes.hpp"
#include "emulator/server/sockets.hpp"

namespace uroce::emulator::nldev {

// What one caller may see of one device.
struct Inventory {
  Device& device;
  const Credentials& caller;
  const NicSnapshot& snapshot;
  const verbs::RdmaCm& cm;
};

struct ResourceKind {
  // The description is made only if it is asked for.
  using Visit = std::function<void(uint32_t id, const std::function<Attributes()>& describe)>;

  const char* name;
  uint16_t command;
  uint16_t table;  // These three are the types of attributes.
  uint16_t entry;
  uint16_t id;
  void (*each)(const Inventory& inventory, const Visit& visit);
};

extern const std::array<ResourceKind, 7> resource_kinds;

}  // namespace uroce::emulator::nldev
