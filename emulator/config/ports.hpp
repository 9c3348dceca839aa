// The [[port]] tables, and the devices that ports make.
#pragma once

#include "emulator/config/section.hpp"

namespace uroce::emulator {

Section::Form port_form();
PortConfig read_port(const Section& section);
// One for each port, with its defaults filled in, and at least one. Throws UsageError.
std::vector<DeviceConfig> devices_for(std::vector<PortConfig> ports);

}  // namespace uroce::emulator
