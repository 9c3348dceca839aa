#include "emulator/net/netlink.hpp"

#include <libmnl/libmnl.h>
#include <linux/if.h>
#include <linux/if_arp.h>
#include <linux/rtnetlink.h>

#include <algorithm>

#include "common/fd.hpp"

namespace uroce::emulator {
namespace {

// A request with a fixed part of type `Body`.
template <class Body>
struct Request {
  Request(uint16_t type, uint16_t flags) {
    header.nlmsg_type = type;
    header.nlmsg_flags = NLM_F_REQUEST | flags;
  }

  alignas(nlmsghdr) std::array<char, 256> bytes{};
  nlmsghdr& header = *mnl_nlmsg_put_header(bytes.data());
  Body& body = *static_cast<Body*>(mnl_nlmsg_put_extra_header(&header, sizeof(Body)));
};

template <class Body>
struct Reply {
  explicit Reply(const nlmsghdr& message) : body(load<Body>(mnl_nlmsg_get_payload(&message))) {
    const auto keep = [](const nlattr* attribute, void* self) {
      auto& table = static_cast<Reply*>(self)->attributes;
      if (const size_t type = mnl_attr_get_type(attribute); type < table.size()) {
        table[type] = {static_cast<const uint8_t*>(mnl_attr_get_payload(attribute)),
                       mnl_attr_get_payload_len(attribute)};
      }
      return MNL_CB_OK;
    };
    mnl_attr_parse(&message, sizeof(Body), keep, this);
  }

  template <class T>
  T value(size_t type) const {
    T result{};
    const Bytes bytes = attributes[type];
    std::copy_n(bytes.begin(), std::min(bytes.size(), sizeof result),
                reinterpret_cast<uint8_t*>(&result));
    return result;
  }

  std::optional<Ip> ip(size_t type, size_t offset = 0) const {
    const Bytes bytes = attributes[type].subspan(std::min(offset, attributes[type].size()));
    if (bytes.size() == 4) return Ip::from_v4(bytes.data());
    if (bytes.size() == 16) return Ip::from_v6(bytes.data());
    return std::nullopt;
  }

  Body body;
  std::array<Bytes, 32> attributes{};
};

KernelLink link_from(const nlmsghdr& message) {
  const Reply<ifinfomsg> reply(message);
  constexpr unsigned carrying = IFF_UP | IFF_LOWER_UP;
  return {
      .index = static_cast<unsigned>(reply.body.ifi_index),
      .name = reply.value<std::array<char, IFNAMSIZ>>(IFLA_IFNAME).data(),
      .mac = reply.value<Mac>(IFLA_ADDRESS),
      .mtu = reply.value<uint32_t>(IFLA_MTU),
      .up = (reply.body.ifi_flags & carrying) == carrying,
      .is_ethernet = reply.body.ifi_type == ARPHRD_ETHER || reply.body.ifi_type == ARPHRD_LOOPBACK,
      .rx_dropped = reply.value<rtnl_link_stats64>(IFLA_STATS64).rx_dropped};
}

uint8_t family_of(const Ip& ip) { return ip.is_v4() ? AF_INET : AF_INET6; }

// Returns the address's length in bits.
uint8_t put_address(nlmsghdr& message, uint16_t type, const Ip& ip) {
  const size_t size = ip.is_v4() ? 4 : 16;
  mnl_attr_put(&message, type, size, &ip.bytes[16 - size]);
  return static_cast<uint8_t>(8 * size);
}

}  // namespace

Netlink::Socket Netlink::open(unsigned groups, int flags) {
  Socket socket(mnl_socket_open2(NETLINK_ROUTE, SOCK_CLOEXEC | flags), mnl_socket_close);
  if (!socket || mnl_socket_bind(socket.get(), groups, MNL_SOCKET_AUTOPID) != 0) {
    throw_errno("cannot ask the kernel about its interfaces");
  }
  return socket;
}

Netlink::Netlink()
    : requests_(open(0, 0)),
      changes_(open(RTMGRP_LINK | RTMGRP_IPV4_IFADDR | RTMGRP_IPV6_IFADDR, SOCK_NONBLOCK)) {}

// An error from the kernel, such as "no such device", is an answer with nothing in it. Returns it.
int Netlink::ask(nlmsghdr& request, const Visit& visit) {
  request.nlmsg_seq = ++sequence_;
  if (mnl_socket_sendto(requests_.get(), &request, request.nlmsg_len) < 0) return errno;
  alignas(nlmsghdr) std::array<char, 32768> buffer;
  while (true) {
    auto left =
        static_cast<int>(mnl_socket_recvfrom(requests_.get(), buffer.data(), buffer.size()));
    if (left < 0 && errno != EINTR) return errno;
    for (auto* message = reinterpret_cast<nlmsghdr*>(buffer.data()); mnl_nlmsg_ok(message, left);
         message = mnl_nlmsg_next(message, &left)) {
      if (message->nlmsg_seq != sequence_) continue;
      if (message->nlmsg_type == NLMSG_DONE) return 0;
      if (message->nlmsg_type == NLMSG_ERROR) return -load<int>(mnl_nlmsg_get_payload(message));
      visit(*message);
    }
  }
}

std::vector<KernelLink> Netlink::links() {
  std::vector<KernelLink> links;
  Request<ifinfomsg> request(RTM_GETLINK, NLM_F_DUMP);
  ask(request.header, [&](const nlmsghdr& message) { links.push_back(link_from(message)); });
  return links;
}

std::optional<KernelLink> Netlink::link(const std::string& name) {
  std::optional<KernelLink> link;
  if (name.size() >= IFNAMSIZ) return link;
  Request<ifinfomsg> request(RTM_GETLINK, NLM_F_ACK);
  mnl_attr_put_strz(&request.header, IFLA_IFNAME, name.c_str());
  ask(request.header, [&](const nlmsghdr& message) { link = link_from(message); });
  return link;
}

std::vector<KernelAddress> Netlink::addresses() {
  std::vector<KernelAddress> addresses;
  Request<ifaddrmsg> request(RTM_GETADDR, NLM_F_DUMP);
  ask(request.header, [&](const nlmsghdr& message) {
    const Reply<ifaddrmsg> reply(message);
    const auto ip = reply.ip(IFA_LOCAL) ? reply.ip(IFA_LOCAL) : reply.ip(IFA_ADDRESS);
    const bool usable = (reply.body.ifa_flags & IFA_F_TENTATIVE) == 0;
    if (ip) addresses.push_back({reply.body.ifa_index, {*ip, reply.body.ifa_prefixlen}, usable});
  });
  return addresses;
}

KernelRoute Netlink::route(const Ip& source, const Ip& destination, unsigned link) {
  KernelRoute route;
  const auto look_up = [&](bool only_link, unsigned flags) {
    Request<rtmsg> request(RTM_GETROUTE, NLM_F_ACK);
    request.body.rtm_family = family_of(destination);
    request.body.rtm_flags = flags;
    request.body.rtm_dst_len = put_address(request.header, RTA_DST, destination);
    if (!source.is_unspecified())
      request.body.rtm_src_len = put_address(request.header, RTA_SRC, source);
    if (only_link) mnl_attr_put_u32(&request.header, RTA_OIF, link);
    route = {};
    return ask(request.header, [&](const nlmsghdr& message) {
      const Reply<rtmsg> reply(message);
      if (reply.body.rtm_type != RTN_UNICAST || reply.value<uint32_t>(RTA_OIF) != link) return;
      const Ip via = reply.ip(RTA_VIA, sizeof(rtvia)).value_or(destination);
      route = {KernelRoute::Kind::usable, reply.ip(RTA_GATEWAY).value_or(via),
               reply.ip(RTA_PREFSRC).value_or(Ip{})};
    });
  };
  const int error = look_up(false, 0);
  // The errors of blackhole, prohibit and unreachable.
  if (error == EINVAL || error == EACCES || error == EHOSTUNREACH)
    return {KernelRoute::Kind::forbidden};
  if (route.kind == KernelRoute::Kind::usable) return route;
  // Given a link, the kernel takes any address to be on it, unless asked for the matching route.
  if (look_up(true, RTM_F_FIB_MATCH) != 0) return {};
  look_up(true, 0);
  return route;
}

std::optional<Mac> Netlink::permanent_neighbour(const Ip& ip, unsigned link) {
  Request<ndmsg> request(RTM_GETNEIGH, NLM_F_ACK);
  request.body.ndm_family = family_of(ip);
  request.body.ndm_ifindex = static_cast<int>(link);
  put_address(request.header, NDA_DST, ip);
  std::optional<Mac> mac;
  ask(request.header, [&](const nlmsghdr& message) {
    const Reply<ndmsg> reply(message);
    if ((reply.body.ndm_state & NUD_PERMANENT) != 0) mac = reply.value<Mac>(NDA_LLADDR);
  });
  return mac;
}

int Netlink::changes_fd() const { return mnl_socket_get_fd(changes_.get()); }

void Netlink::clear_changes() {
  char ignored = 0;
  while (recv(changes_fd(), &ignored, 1, MSG_TRUNC) >= 0 || errno == ENOBUFS) {
  }
}

}  // namespace uroce::emulator
