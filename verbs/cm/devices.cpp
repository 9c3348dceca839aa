#include "verbs/cm/devices.hpp"

namespace uroce::verbs {
namespace {

Ip localhost_v4() {
  constexpr std::array<uint8_t, 4> bytes{127, 0, 0, 1};
  return Ip::from_v4(bytes.data());
}

}  // namespace

template <class Test>
DeviceSet CmDevices::select(DeviceSet among, const Test& test) const {
  DeviceSet selected = 0;
  for (; among != 0; among &= among - 1) {
    if (test((*this)[first_of(among)])) selected |= only_device(first_of(among));
  }
  return selected;
}

void CmDevices::add(unsigned number, CmDevice& device) {
  devices_.at(number) = &device;
  known_ |= only_device(number);
  present_ |= only_device(number);
}

cm::Counts CmDevices::manager_counts(DeviceSet among) const {
  cm::Counts sum;
  for (among &= known_; among != 0; among &= among - 1) {
    const cm::Counts counts = (*this)[first_of(among)].manager().counts();
    sum.connections += counts.connections;
    sum.half_open += counts.half_open;
    sum.time_wait += counts.time_wait;
  }
  return sum;
}

DeviceSet CmDevices::scope(const CmId& id) const {
  return id.on_device || id.acceptor != nullptr ? only_device(id.device)
                                                : host_.devices_in(id.view);
}

DeviceSet CmDevices::owners(const Ip& ip) const {
  return select(present_, [&](const CmDevice& device) { return device.is_local(ip); });
}

std::optional<unsigned> CmDevices::best_of(DeviceSet candidates) const {
  if (candidates == 0) return std::nullopt;
  const DeviceSet up = select(candidates, [](const CmDevice& device) { return device.is_up(); });
  return first_of(up != 0 ? up : candidates);
}

std::optional<unsigned> CmDevices::owner_for(const CmId& id, const Ip& ip) const {
  return ip.is_unspecified() ? std::nullopt : best_of(owners(ip) & usable(id));
}

// A removed device's address stays its own, so that a connection to it fails, and does not end up
// at a listener of another device.
bool CmDevices::is_any_hosts(const Ip& ip) const {
  if (!ip.is_loopback()) return false;
  if (!ip.is_v4() || ip == localhost_v4()) return true;
  return select(known_, [&](const CmDevice& device) { return device.gid_index(ip); }) == 0;
}

std::optional<CmDevices::Way> CmDevices::way_to_peer(const CmId& id) const {
  const Ip& peer = id.peer.ip;
  if (peer.is_unspecified()) return way_to_own_host(id);
  if (const auto device = owner_for(id, peer)) return Way{*device, peer};
  const bool may_be_own_host = is_any_hosts(peer);
  if (may_be_own_host && owners(peer) == 0) return way_to_own_host(id);
  // A bound id's route may depend on its source, so its device is left to find one.
  if (id.on_device && !may_be_own_host) return Way{id.device, peer};
  const auto has_route = [&](CmDevice& device) { return device.has_route(peer); };
  if (const auto device = best_of(select(usable(id), has_route))) return Way{*device, peer};
  return may_be_own_host ? way_to_own_host(id) : std::nullopt;
}

std::optional<CmDevices::Way> CmDevices::way_to_own_host(const CmId& id) const {
  if (id.on_device) return Way{id.device, id.local.ip};
  const auto address_of = [&](const CmDevice& device) {
    return device.default_address(id.peer.ip.is_v4());
  };
  const auto device = best_of(select(usable(id), address_of));
  if (!device) return std::nullopt;
  return Way{*device, address_of((*this)[*device]).value_or(Ip{})};
}

Ip CmDevices::gid_for(const Ip& ip) const {
  return ip.is_v4() && is_any_hosts(ip) && owners(ip) != 0 ? localhost_v4() : ip;
}

}  // namespace uroce::verbs
