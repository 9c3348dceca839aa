// The daemon's devices, by number and by name.
#pragma once

#include <bit>

#include "emulator/device/device.hpp"

namespace uroce::emulator {

class Devices final : public Siblings {
 public:
  // `shared` may refer to this, and need only be whole by the first call.
  explicit Devices(const Device::Shared& shared) : shared_(shared) {}

  // Those of the config. All are checked before any starts.
  void start(std::vector<DeviceConfig> configs);
  // A new one on the switch.
  Device& add(unsigned number, const std::string& name);
  // A standing device is seen by every run that does not say which it wants. At first, and after a
  // reset, they are those of the config.
  DeviceSet standing() const { return standing_; }
  void set_standing(DeviceSet devices);
  void reset_standing() { set_standing(configured_); }
  // The first device has the host's addresses that no other has.
  void refresh_first();

  // These four include the devices that were removed.
  size_t size() const { return devices_.size(); }
  std::vector<Device*> all() const;
  Device* find(unsigned number) const;
  Device* find(const std::string& name) const;
  // Throws UsageError if there is none.
  Device& named(const std::string& name) const;
  DeviceConfigs configs() const;
  // It first looks at their links, which may just have changed.
  void take_snapshot(const std::vector<Device*>& devices,
                     const std::function<void(const Snapshot&)>& done) const;
  Device& of(const NicSnapshot& nic) const { return *find(nic.host->number()); }
  // A view is a set of devices, or 0 for the standing ones.
  DeviceSet in_view(uint64_t view) const { return view != 0 ? view : standing_; }
  // Those that were removed count too.
  DeviceSet on_switch() const;
  bool is_switch_in_use() const { return std::popcount(on_switch()) > 1; }
  std::vector<std::string> names_of(DeviceSet set) const;
  explain::Surroundings surroundings(std::optional<unsigned> number) const;

  std::vector<Ip> addresses_besides(unsigned device) const override;
  bool is_alone_on_switch(unsigned device) const override;
  std::optional<Mac> mac_on_switch(const Ip& ip) const override;
  bool have_guid(const std::array<uint8_t, 8>& guid) const override;

 private:
  void refresh_switch();

  const Device::Shared& shared_;
  std::map<unsigned, std::unique_ptr<Device>> devices_;
  DeviceSet configured_ = 0;
  DeviceSet standing_ = 0;
};

}  // namespace uroce::emulator
