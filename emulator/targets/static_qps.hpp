// One device's static QPs, by number.
#pragma once

#include "emulator/targets/static_qp.hpp"

namespace uroce::emulator {

class StaticQps {
 public:
  // Spreads the QPs over the lcores, and writes their metadata folders.
  StaticQps(EventLoop& loop, NicHost& host, StaticRegions& regions,
            const std::vector<QpConfig>& configs);

  // Chooses the number if that is 0. Returns the config with it.
  const QpConfig& add(QpConfig config, Callback done);
  void remove(Qpn qpn, Callback done);

  const std::shared_ptr<StaticQp>& at(Qpn qpn) const { return qps_.at(qpn); }
  // Empty if the number is not a static QP's.
  std::string name_of(Qpn qpn) const;
  // It rings when one of them has a completion, fails, or is changed.
  Bell& bell() { return bell_; }
  // Keeps each tmp_psn up to date from now on. Call it again after a change.
  void follow_psns();
  void update_metadata();

 private:
  unsigned next_lcore() { return dealt_++ % host_.lcores().size(); }
  void keep_following();

  NicHost& host_;
  StaticRegions& regions_;
  Bell bell_;
  std::map<Qpn, std::shared_ptr<StaticQp>> qps_;
  std::vector<std::shared_ptr<StaticQp>> with_metadata_;
  unsigned dealt_ = 0;
  Timer timer_;
};

}  // namespace uroce::emulator
