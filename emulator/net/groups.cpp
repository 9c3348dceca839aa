#include "emulator/net/groups.hpp"

#include <netinet/in.h>
#include <sys/socket.h>

namespace uroce::emulator {
namespace {

// By default a socket takes 20 IPv4 groups. Programs must not use up the daemon's descriptors, so
// the groups beyond these sockets' room go to the agent, or with none are refused.
constexpr size_t most_sockets = 2;  // For each IP version.
constexpr size_t most_sockets_with_no_agent = 16;

bool set_membership(int socket, int option, const Ip& group, unsigned link) {
  group_req request{.gr_interface = link};
  if (group.is_v4()) {
    store(&request.gr_group,
          sockaddr_in{.sin_family = AF_INET, .sin_addr = load<in_addr>(group.v4())});
  } else {
    store(&request.gr_group,
          sockaddr_in6{.sin6_family = AF_INET6, .sin6_addr = load<in6_addr>(&group)});
  }
  const int level = group.is_v4() ? int{IPPROTO_IP} : int{IPPROTO_IPV6};
  return setsockopt(socket, level, option, &request, sizeof request) == 0;
}

// Returns the socket that holds the membership, or -1. It is bound to no port, so it gets nothing.
int join_in_kernel(std::span<Fd> sockets, const Ip& group, unsigned link) {
  for (Fd& each : sockets) {
    if (!each) each = Fd(socket(group.is_v4() ? AF_INET : AF_INET6, SOCK_DGRAM | SOCK_CLOEXEC, 0));
    if (each && set_membership(each.get(), MCAST_JOIN_GROUP, group, link)) return each.get();
  }
  return -1;
}

}  // namespace

struct Groups::State {
  struct Membership {
    Membership(std::weak_ptr<State> of, const Ip& ip) : state(std::move(of)), group(ip) {}
    Membership(const Membership&) = delete;
    ~Membership() {
      if (const auto alive = state.lock()) alive->leave(*this);
    }

    std::weak_ptr<State> state;
    Ip group;
    unsigned link = 0;
    int socket = -1;
  };

  explicit State(nic::Agent* of) : agent(of) {}

  void leave(const Membership& membership) {
    const Ip& group = membership.group;
    memberships.erase(group);
    if (membership.socket >= 0) {
      set_membership(membership.socket, MCAST_LEAVE_GROUP, group, membership.link);
    } else if (agent != nullptr) {
      agent->leave(group);
    }
  }

  nic::Agent* agent;
  std::vector<Fd> v4_sockets{agent != nullptr ? most_sockets : most_sockets_with_no_agent};
  std::vector<Fd> v6_sockets{v4_sockets.size()};
  std::map<Ip, std::weak_ptr<Membership>> memberships;
};

Groups::Groups(nic::Agent* agent) : state_(std::make_shared<State>(agent)) {}

std::shared_ptr<void> Groups::join(const Ip& group, unsigned kernel_link) {
  auto& entry = state_->memberships[group];
  if (auto existing = entry.lock()) return existing;
  auto membership = std::make_shared<State::Membership>(state_, group);
  entry = membership;
  auto& sockets = group.is_v4() ? state_->v4_sockets : state_->v6_sockets;
  membership->link = kernel_link;
  if (kernel_link != 0) membership->socket = join_in_kernel(sockets, group, kernel_link);
  if (membership->socket >= 0) return membership;
  if (state_->agent == nullptr) return nullptr;
  state_->agent->join(group);
  return membership;
}

}  // namespace uroce::emulator
