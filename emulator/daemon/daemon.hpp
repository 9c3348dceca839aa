// What a daemon runs on: DPDK, the lcores, the switch, rdma_cm and the sysfs tree, with its
// devices on top of them.
#pragma once

#include "emulator/daemon/connections.hpp"
#include "emulator/daemon/devices.hpp"
#include "emulator/daemon/runs.hpp"

namespace uroce::emulator {

struct ServeOptions {
  Config config;
  std::string socket;  // Empty: the user's own.
  std::vector<std::string> eal_arguments;
  bool on_demand = false;  // It adds the devices that runs ask for, and stops when nobody uses it.
};

// What DPDK needs for that config.
dpdk::EalOptions eal_options_for(const Config& config);

class Daemon {
 public:
  // Whatever can be wrong with the config is found before any file of the user's changes.
  // `socket` is the name that it listens on.
  Daemon(EventLoop& loop, ServeOptions options, const std::string& socket);
  ~Daemon() { lcores_.stop(); }

  // Calls `ready` from the loop, once frames are being answered.
  void start(const Callback& ready);
  // No lcore runs after this.
  void stop();
  std::unique_ptr<Session> context_session(const Credentials& peer);
  std::unique_ptr<Session> channel_session(const Credentials& peer) {
    return connections_.channel_session(peer);
  }
  // Stops a daemon that was started on demand and that no program uses. Says whether it did.
  bool yield();
  // The device was taken down or removed. On a daemon that was started on demand, it comes back
  // when the runs that see it have ended, so that later runs find it working.
  void restore_after_runs(const Device& device);
  DeviceSet seen_by_runs() const;
  // The links to the switch of that run. For 0, or a run that has ended, the daemon's own.
  nic::LinkSettings link_of(uint32_t run) const;
  // Tells the switch which runs have links of their own.
  void apply_run_links();

  const DaemonConfig& config() const { return options_.config.daemon; }
  const nic::SwitchSettings& switch_settings() const { return options_.config.fabric; }
  bool is_on_demand() const { return options_.on_demand; }
  Journal& journal() { return journal_; }
  Lcores& lcores() { return lcores_; }
  Descriptors& descriptors() { return descriptors_; }
  verbs::SysfsTree& tree() { return tree_; }
  Faults& faults() { return faults_; }
  verbs::RdmaCm& cm() { return connections_.cm(); }
  Devices& devices() { return devices_; }
  Runs& runs() { return runs_; }

 private:
  void on_run_ended(uint32_t run, const Runs::Terms& terms);

  EventLoop& loop_;
  ServeOptions options_;
  Journal journal_;
  dpdk::Eal eal_;
  dpdk::Pool pool_;
  nic::Switch switch_;
  Lcores lcores_;  // They stop before any of the rest goes.
  Descriptors descriptors_;
  verbs::SysfsTree tree_;
  Faults faults_;
  Connections connections_;
  Devices devices_{shared_};
  const Device::Shared shared_;
  Runs runs_;
  DeviceSet to_restore_ = 0;
  bool is_serving_ = false;
};

}  // namespace uroce::emulator
