// The tables for what needs no program: [[mr]], [[qp]] and [[listen]].
#pragma once

#include "emulator/config/section.hpp"

namespace uroce::emulator {

// The tables of a file, each with the device that it is for.
class DeviceReader {
 public:
  explicit DeviceReader(std::vector<DeviceConfig>& devices);

  DeviceConfig& of(const Section& section) const;

  DeviceConfigs all;

 private:
  std::vector<DeviceConfig>& devices_;
};

Section::Form region_form();
Section::Form qp_form();
Section::Form listener_form();
void read_targets(const Section& file, const DeviceReader& devices);

}  // namespace uroce::emulator
