// What one device must know of the daemon's others. Those that were removed count too, so that
// their addresses stay theirs.
#pragma once

#include <vector>

#include "common/address.hpp"

namespace uroce::emulator {

class Siblings {
 public:
  virtual ~Siblings() = default;

  // Of all devices but that one.
  virtual std::vector<Ip> addresses_besides(unsigned device) const = 0;
  virtual bool is_alone_on_switch(unsigned device) const = 0;
  // That of the device on the switch that has the address.
  virtual std::optional<Mac> mac_on_switch(const Ip& ip) const = 0;
  virtual bool have_guid(const std::array<uint8_t, 8>& guid) const = 0;
};

}  // namespace uroce::emulator
