// The devices that rdma_cm serves, and which of them an address means.
#pragma once

#include <array>
#include <bit>

#include "common/limits.hpp"
#include "verbs/cm/host.hpp"
#include "verbs/cm/id.hpp"

namespace uroce::verbs {

class CmDevices {
 public:
  static constexpr DeviceSet all = ~DeviceSet{0};

  static unsigned first_of(DeviceSet set) { return static_cast<unsigned>(std::countr_zero(set)); }

  // The device that a connection leaves by, and the address that it goes to.
  struct Way {
    unsigned device;
    Ip destination;
  };

  explicit CmDevices(const CmHost& host) : host_(host) {}

  void add(unsigned number, CmDevice& device);
  void remove(unsigned number) { present_ &= ~only_device(number); }
  bool is_present(unsigned number) const { return is_among(number, present_); }
  // A device that was removed is still here, for its manager.
  CmDevice& operator[](unsigned number) const { return *devices_.at(number); }
  cm::Counts manager_counts(DeviceSet among) const;

  // Where the id holds its port: on its own device, or else on all that its program sees.
  DeviceSet scope(const CmId& id) const;
  // The part of its scope that is present.
  DeviceSet usable(const CmId& id) const { return scope(id) & present_; }
  // The present devices that have the address.
  DeviceSet owners(const Ip& ip) const;
  // The usable device that has the address.
  std::optional<unsigned> owner_for(const CmId& id, const Ip& ip) const;
  // Whether the address is one that any program may take to mean its own host. That is every
  // loopback address but those that tell devices apart, such as rxe1's 127.1.0.1.
  bool is_any_hosts(const Ip& ip) const;
  // Nothing means that no usable device has a route to the id's peer.
  std::optional<Way> way_to_peer(const CmId& id) const;
  // One device has all of 127/8, but no GID for each. Its QPs use 127.0.0.1's for the rest, so
  // their peers must too, on whichever device they are.
  Ip gid_for(const Ip& ip) const;

 private:
  template <class Test>
  DeviceSet select(DeviceSet among, const Test& test) const;
  // The first that is up, or else the first.
  std::optional<unsigned> best_of(DeviceSet candidates) const;
  std::optional<Way> way_to_own_host(const CmId& id) const;

  const CmHost& host_;
  std::array<CmDevice*, limits::devices> devices_{};
  DeviceSet known_ = 0;  // Those that were ever added.
  DeviceSet present_ = 0;
};

}  // namespace uroce::verbs
