// The port as it is now. Each part of the NIC gets a new copy when it changes.
#pragma once

#include <algorithm>
#include <array>
#include <string>
#include <vector>

#include "common/address.hpp"
#include "common/limits.hpp"
#include "transport/wire/inet.hpp"

namespace uroce::nic {

enum class IcrcPolicy { check, warn, ignore };
inline std::vector<std::string> icrc_policy_names() { return {"check", "warn", "ignore"}; }

struct Neighbour {
  Ip ip;
  Mac mac;
};

struct PortAddress {
  Cidr cidr{};               // Unspecified in a free slot.
  std::string interface {};  // The kernel's interface behind it, if any.
  bool in_kernel = false;    // The kernel has it too, and answers ARP, ND and ping for it.

  bool is_free() const { return cidr.ip.is_unspecified(); }
  bool operator==(const PortAddress&) const = default;
};

struct PortState {
  bool alone = false;     // Nothing else is on its wire.
  bool disabled = false;  // It was taken down, and passes no frame, not even its own.
  bool up = true;
  uint32_t speed_mbps = 0;
  uint32_t link_mtu = 1500;
  Mac mac{};
  Mac kernel_mac{};  // The kernel answers ARP with this, so frames for it are taken too.
  uint32_t vlan = wire::untagged;
  IcrcPolicy icrc = IcrcPolicy::check;
  uint16_t pkey = wire::default_pkey;
  std::vector<PortAddress> gids;      // By GID index. An address keeps its index while it exists.
  bool has_all_loopback = false;      // It has all of 127/8 besides,
  std::vector<Ip> others_loopback{};  // but for these, which other devices have.

  // The largest RDMA MTU whose packets fit the link, whatever their headers.
  uint32_t rdma_mtu() const {
    uint32_t mtu = limits::mtu;
    while (mtu > 256 && mtu + limits::header_bytes > link_mtu) mtu /= 2;
    return mtu;
  }

  const PortAddress* find(const Ip& ip) const {
    for (const PortAddress& address : gids) {
      if (address.cidr.ip == ip && !address.is_free()) return &address;
    }
    return nullptr;
  }
  bool owns(const Ip& ip) const {
    return find(ip) != nullptr ||
           (has_all_loopback && ip.is_loopback() && std::ranges::count(others_loopback, ip) == 0);
  }
  bool owns(const Mac& other) const { return other == mac || other == kernel_mac; }

  // Both are in one partition, and at least one is a full member of it.
  bool admits_pkey(uint16_t other) const {
    return (other | (pkey & wire::full_member)) == (pkey | wire::full_member);
  }

  bool operator==(const PortState&) const = default;
};

}  // namespace uroce::nic
