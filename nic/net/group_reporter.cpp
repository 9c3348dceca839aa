#include "nic/net/group_reporter.hpp"

namespace uroce::nic {
namespace {

using namespace std::chrono_literals;

// The protocols' defaults.
constexpr unsigned robustness = 2;
constexpr Duration between_repeats = 1s;
constexpr Duration querier_lifetime = 260s;

// Every host is in the all-hosts group, and the smallest scopes do not reach the link.
bool is_reported(const Ip& group) {
  if (group.is_v4()) return group != *Ip::parse("224.0.0.1");
  return (group.bytes[1] & 0xf) > 1 && group != *Ip::parse("ff02::1");
}

}  // namespace

GroupReporter::GroupReporter(const PortState& port, bool v4, uint32_t seed, Send send)
    : port_(port), v4_(v4), send_(std::move(send)), random_(seed) {}

void GroupReporter::join(const Ip& group) {
  if (is_reported(group) && groups_.insert(group).second) note_change(group);
}

void GroupReporter::leave(const Ip& group) {
  if (groups_.erase(group) != 0) note_change(group);
}

void GroupReporter::join_all_again() {
  for (const Ip& group : groups_) note_change(group);
}

void GroupReporter::note_change(const Ip& group) {
  changes_[group] = robustness;
  tell_changes_at_ = Time{};
}

void GroupReporter::expire(Time now) {
  std::erase_if(heard_until_, [&](const auto& heard) { return heard.second < now; });
  if (tell_changes_at_ <= now) tell_changes(now);
  if (answer_at_ <= now) answer();
}

void GroupReporter::tell_changes(Time now) {
  std::vector<Ip> joined;
  std::vector<Ip> left;
  for (auto& [group, times] : changes_) {
    (groups_.contains(group) ? joined : left).push_back(group);
    --times;
  }
  std::erase_if(changes_, [](const auto& change) { return change.second == 0; });
  tell_changes_at_ = changes_.empty() ? never : now + between_repeats;
  tell(GroupNews::joined, joined);
  tell(GroupNews::left, left);
}

// Once a link has a querier, its switches pass neighbour solicitations only to those who ask.
std::set<Ip> GroupReporter::all_groups() const {
  std::set<Ip> groups = groups_;
  for (const PortAddress& address : port_.gids) {
    const bool kernel_asks = address.in_kernel && port_.vlan == wire::untagged;
    if (!v4_ && !address.is_free() && !address.cidr.ip.is_v4() && !kernel_asks)
      groups.insert(solicited_node_group(address.cidr.ip));
  }
  return groups;
}

// The wait is random, so that a link's hosts do not all answer at once.
void GroupReporter::on_query(Time now, const GroupQuery& query) {
  heard_until_[query.protocol] = now + querier_lifetime;
  std::set<Ip> groups = all_groups();
  if (query.group.is_unspecified()) {
    asked_.merge(groups);
  } else if (groups.contains(query.group)) {
    asked_.insert(query.group);
  }
  if (asked_.empty()) return;
  std::uniform_int_distribution<Duration::rep> wait(0, query.longest_wait.count() / 2);
  answer_at_ = std::min(answer_at_, now + Duration(wait(random_)));
}

void GroupReporter::answer() {
  std::vector<Ip> groups;
  std::ranges::set_intersection(asked_, all_groups(), std::back_inserter(groups), std::less{});
  asked_.clear();
  answer_at_ = never;
  tell(GroupNews::still_member, groups);
}

void GroupReporter::tell(GroupNews news, const std::vector<Ip>& groups) {
  if (!port_.up) return;
  const GroupProtocol oldest =
      heard_until_.empty() ? GroupProtocol::igmp3_or_mld2 : heard_until_.begin()->first;
  for (FrameBytes& frame : group_reports(port_, oldest, news, groups)) send_(std::move(frame));
}

}  // namespace uroce::nic
