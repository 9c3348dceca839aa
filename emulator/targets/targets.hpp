// One device's regions, QPs and listeners from the config.
#pragma once

#include "emulator/targets/static_listener.hpp"
#include "emulator/targets/static_qps.hpp"

namespace uroce::emulator {

class Targets {
 public:
  // It finds whatever can be wrong with them, and changes no file.
  Targets(EventLoop& loop, NicHost& host, verbs::RdmaCm& cm, const DeviceConfig& config);
  // Opens the files, and gives the lcores the QPs.
  void start();

  StaticRegions& regions() { return regions_; }
  StaticQps& qps() { return *qps_; }
  // Empty if the QP is a program's.
  std::string name_of(Qpn qpn) const;

 private:
  EventLoop& loop_;
  NicHost& host_;
  const DeviceConfig& config_;
  StaticRegions regions_;
  std::deque<StaticListener> listeners_;
  std::optional<StaticQps> qps_;
};

}  // namespace uroce::emulator
