// Speaks IGMP or MLD for the groups that no kernel speaks for: it tells of joins and leaves, and
// answers queries, in the version of the link's oldest querier.
#pragma once

#include <map>
#include <random>
#include <set>

#include "emulator/net/group_frames.hpp"
#include "emulator/runtime/event_loop.hpp"

namespace uroce::emulator {

class GroupReporter {
 public:
  using Send = std::function<void(FrameBytes)>;

  // One serves one IP version. `port` is kept up to date by its owner. Nothing is sent from
  // inside a call.
  GroupReporter(EventLoop& loop, const PortState& port, bool v4, Send send);

  void join(const Ip& group);
  void leave(const Ip& group);
  // A link that has come up may lead to a switch that knows nothing of us.
  void join_all_again();
  void on_query(const GroupQuery& query);

 private:
  void note_change(const Ip& group);
  void tell_changes();
  void answer();
  void tell(GroupNews news, const std::vector<Ip>& groups);
  std::set<Ip> all_groups() const;

  const PortState& port_;
  const bool v4_;
  Send send_;
  std::set<Ip> groups_;
  std::map<Ip, unsigned> changes_;  // With how often each is still to be told.
  std::set<Ip> asked_;
  Time answer_at_ = never;
  std::map<GroupProtocol, Time> heard_until_;  // For how long a querier of each counts as there.
  std::minstd_rand random_{std::random_device{}()};
  Timer change_timer_;
  Timer answer_timer_;
};

}  // namespace uroce::emulator
