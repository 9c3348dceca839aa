// One device's regions, QPs and listeners that no program has.
#pragma once

#include "emulator/targets/file_syncs.hpp"
#include "emulator/targets/static_listener.hpp"
#include "emulator/targets/static_qps.hpp"

namespace uroce::emulator {

class Targets {
 public:
  // It finds whatever can be wrong with them, and changes no file.
  Targets(EventLoop& loop, NicHost& host, verbs::RdmaCm& cm, DeviceConfig& config);
  // Opens the files, and gives the lcores the QPs.
  void start();

  // Changes while the daemon runs. Each throws if it cannot be made, and else gives the lcores a
  // task.
  const mr::Grant& add_region(const RegionConfig& config);
  void remove_region(const std::string& name);
  void add_qp(QpConfig config, Callback done);
  void change_qp(const QpConfig& config, StaticQp::Restart restart, Callback done);
  void remove_qp(Qpn qpn, Callback done);

  StaticRegions& regions() { return regions_; }
  StaticQps& qps() { return *qps_; }
  // Empty if the QP is a program's.
  std::string name_of(Qpn qpn) const;

 private:
  EventLoop& loop_;
  NicHost& host_;
  DeviceConfig& config_;
  FileSyncs syncs_{loop_, host_};
  StaticRegions regions_;
  std::deque<StaticListener> listeners_;
  std::optional<StaticQps> qps_;
};

}  // namespace uroce::emulator
