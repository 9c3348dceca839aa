// Speaks IGMP or MLD for the groups that no kernel speaks for: it tells of joins and leaves, and
// answers queries, in the version of the link's oldest querier.
#pragma once

#include <functional>
#include <map>
#include <random>
#include <set>

#include "nic/net/group_frames.hpp"

namespace uroce::nic {

class GroupReporter {
 public:
  using Send = std::function<void(FrameBytes)>;

  // One serves one IP version. `port` is kept up to date by its owner. Only expire() sends.
  GroupReporter(const PortState& port, bool v4, uint32_t seed, Send send);

  void join(const Ip& group);
  void leave(const Ip& group);
  // A link that has come up may lead to a switch that knows nothing of us.
  void join_all_again();
  void on_query(Time now, const GroupQuery& query);
  Time deadline() const { return std::min(tell_changes_at_, answer_at_); }
  void expire(Time now);

 private:
  void note_change(const Ip& group);
  void tell_changes(Time now);
  void answer();
  void tell(GroupNews news, const std::vector<Ip>& groups);
  std::set<Ip> all_groups() const;

  const PortState& port_;
  const bool v4_;
  Send send_;
  std::set<Ip> groups_;
  std::map<Ip, unsigned> changes_;  // With how often each is still to be told.
  std::set<Ip> asked_;
  Time tell_changes_at_ = never;
  Time answer_at_ = never;
  std::map<GroupProtocol, Time> heard_until_;  // For how long a querier of each counts as there.
  std::minstd_rand random_;
};

}  // namespace uroce::nic
