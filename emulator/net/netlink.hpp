// What the kernel knows of this namespace's interfaces, addresses, routes and neighbours.
// It is asked over netlink, because /sys may show another namespace.
#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "common/address.hpp"

struct mnl_socket;
struct nlmsghdr;

namespace uroce::emulator {

struct KernelLink {
  unsigned index = 0;
  std::string name;
  Mac mac;
  uint32_t mtu = 0;
  bool up = false;
  bool is_ethernet = false;
  uint64_t rx_dropped = 0;
};

struct KernelAddress {
  unsigned link = 0;
  Cidr cidr;
  bool usable = true;  // False during duplicate address detection.
};

struct KernelRoute {
  enum class Kind { none, usable, forbidden };  // Forbidden: a blackhole, or the like.

  Kind kind = Kind::none;
  Ip hop{};  // The gateway, which may be of the other IP version, or the destination itself.
  Ip source{};
};

class Netlink {
 public:
  Netlink();

  std::vector<KernelLink> links();
  std::optional<KernelLink> link(const std::string& name);
  std::vector<KernelAddress> addresses();
  // What `ip route get` gives, or if that leaves by another link, the best route through `link`.
  // `source` is one of the kernel's addresses, or unspecified.
  KernelRoute route(const Ip& source, const Ip& destination, unsigned link);
  std::optional<Mac> permanent_neighbour(const Ip& ip, unsigned link);

  // Readable when a link or an address has changed, until clear_changes().
  int changes_fd() const;
  void clear_changes();

 private:
  using Socket = std::unique_ptr<mnl_socket, int (*)(mnl_socket*)>;
  using Visit = std::function<void(const nlmsghdr&)>;

  static Socket open(unsigned groups, int flags);
  int ask(nlmsghdr& request, const Visit& visit);

  Socket requests_;
  Socket changes_;
  uint32_t sequence_ = 0;
};

}  // namespace uroce::emulator
