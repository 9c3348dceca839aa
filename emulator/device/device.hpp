// One RDMA device as users know it: a NIC with its programs, its static targets and its place in
// sysfs and rdma_cm. It lasts as long as the daemon, also while it is removed.
#pragma once

#include "emulator/device/cm_access.hpp"
#include "emulator/device/hw_counters.hpp"
#include "emulator/targets/targets.hpp"

namespace uroce::emulator {

class Device {
 public:
  // What all of a daemon's devices have in common.
  struct Shared {
    NicHost::Shared nic;
    Descriptors& descriptors;
    Faults& faults;
    verbs::RdmaCm& cm;
    verbs::SysfsTree& tree;
    Callback addresses_changed;
  };

  // It finds whatever can be wrong with the config, and changes no file of the user's.
  Device(const Shared& shared, DeviceConfig config);
  // It is present from here on, but takes no frames until NicHost::start_receiving().
  void start();

  bool is_present() const { return is_present_; }
  void set_down(bool down);
  void remove();
  // Returns whether the link is too small for the QP, and says so in the log.
  bool warn_of_large_mtu(const QpConfig& qp) const;
  // It comes back up.
  void bring_back();
  // Undoes set_down() or remove(), for programs that start after it.
  void restore();

  unsigned number() const { return config_.number; }
  const std::string& name() const { return config_.port.device; }
  const DeviceConfig& config() const { return config_; }
  NicHost& host() { return host_; }
  const NicHost& host() const { return host_; }
  Targets& targets() { return targets_; }
  Clients& clients() { return clients_; }
  HwCounters& hw_counters() { return hw_counters_; }
  explain::Surroundings surroundings();

 private:
  void appear();
  void come_back_as(uint8_t generation);
  void on_port_change(const nic::PortState& before);
  void warn_of_large_mtus() const;

  const Shared shared_;
  DeviceConfig config_;  // `targets_` keeps its QPs and regions up to date.
  NicHost host_;
  CmAccess cm_access_;
  Targets targets_;
  Clients clients_;
  HwCounters hw_counters_;
  uint8_t generation_ = 0;
  bool is_present_ = false;
};

}  // namespace uroce::emulator
