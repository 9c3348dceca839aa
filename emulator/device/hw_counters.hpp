// Keeps rxe's counters in the sysfs tree's hw_counters, and the standard ones in its counters. They
// are plain files, so they are written ahead of any reader: each second while verbs programs use
// the device, and otherwise not at all.
#pragma once

#include "emulator/clients/clients.hpp"
#include "emulator/host/snapshot.hpp"
#include "verbs/sysfs_tree.hpp"

namespace uroce::emulator {

class HwCounters {
 public:
  using Values = std::vector<std::pair<const char*, uint64_t>>;

  HwCounters(EventLoop& loop, NicHost& host, const Clients& clients, verbs::SysfsTree& tree);

  // The device has come into the tree, or left it.
  void set_listed(bool listed);

  // Once, ahead of the answer to any task that is posted to all lcores after this.
  void refresh();
  // From now until just after the last verbs context has closed.
  void follow_clients();
  void count_link_down() { ++link_downed_; }

  // In rxe's order.
  Values of_rxe(const NicSnapshot& snapshot) const;

 private:
  Values standard(const NicSnapshot& snapshot) const;
  void write(const NicSnapshot& snapshot);
  void write(const std::string& folder, const Values& values);

  NicHost& host_;
  verbs::SysfsTree& tree_;
  const Clients& clients_;
  Timer timer_;
  bool listed_ = false;
  bool following_ = false;
  uint64_t link_downed_ = 0;
};

}  // namespace uroce::emulator
