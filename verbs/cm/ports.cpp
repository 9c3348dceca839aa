#include "verbs/cm/ports.hpp"

#include <algorithm>
#include <cerrno>

namespace uroce::verbs {

const char* name(PortSpace space) {
  switch (space) {
    case PortSpace::tcp: return "tcp";
    case PortSpace::udp: return "udp";
    case PortSpace::ipoib: return "ipoib";
    default: return "ib";
  }
}

int CmPorts::acquire(CmId& id) {
  if (id.local.port == 0 && !choose_port(id)) return EADDRNOTAVAIL;
  if (const int error = conflict(id, id.reuse_address)) return error;
  holders_[key(id)].push_back(&id);
  id.holds_port = true;
  return 0;
}

// Wildcards of one view meet even while it has no device, as they would on the first to come.
bool CmPorts::overlap(const CmId& a, const CmId& b) const {
  const auto follows_view = [](const CmId& id) { return !id.on_device && id.acceptor == nullptr; };
  if (follows_view(a) && follows_view(b) && a.view == b.view) return true;
  return (devices_.scope(a) & devices_.scope(b)) != 0;
}

bool CmPorts::choose_port(CmId& id) {
  const auto is_rival = [&](const CmId* other) { return overlap(id, *other); };
  for (unsigned tries = 0; tries < ephemeral_count; ++tries) {
    cursor_ = (cursor_ + 1) % ephemeral_count;
    id.local.port = static_cast<uint16_t>(first_ephemeral + cursor_);
    const auto entry = holders_.find(key(id));
    if (entry == holders_.end() || std::ranges::none_of(entry->second, is_rival)) return true;
  }
  return false;
}

void CmPorts::release(CmId& id) {
  if (!id.holds_port) return;
  const auto entry = holders_.find(key(id));
  std::erase(entry->second, &id);
  if (entry->second.empty()) holders_.erase(entry);
  id.holds_port = false;
}

int CmPorts::conflict(const CmId& id, bool reuse_address) const {
  const auto entry = holders_.find(key(id));
  if (entry == holders_.end()) return 0;
  for (const CmId* other : entry->second) {
    if (other == &id || (reuse_address && other->reuse_address)) continue;
    if (!overlap(id, *other)) continue;
    if (id.is_family_only() && other->is_family_only() && id.local.family != other->local.family) {
      continue;
    }
    // Unlike a socket's bind, Linux's rdma_cm has another errno for a clash with a wildcard.
    if (!id.on_device || !other->on_device) return EADDRNOTAVAIL;
    if (id.local.ip == other->local.ip) return EADDRINUSE;
  }
  return 0;
}

CmId* CmPorts::listener(unsigned device, uint64_t service_id, const Ip& address,
                        const Ip& peer) const {
  const auto entry = holders_.find(service_id);
  if (entry == holders_.end()) return nullptr;
  const auto takes = [&](const CmId& id) {
    const DeviceSet usable = devices_.usable(id);
    if (!is_among(device, usable)) return false;
    if (id.on_device) return id.local.ip == address;
    // A loopback address that its devices lack stands for all that they have, for them alone.
    if (id.local.ip.is_loopback() && (devices_.owners(peer) & usable) == 0) return false;
    return !id.is_family_only() || id.local.ip.is_v4() == address.is_v4();
  };
  for (CmId* id : entry->second) {
    if (id->state == CmId::State::listening && takes(*id)) return id;
  }
  return nullptr;
}

size_t CmPorts::count(const std::function<bool(const CmId&)>& test) const {
  return std::ranges::count_if(holders_, [&](const auto& entry) {
    return std::ranges::any_of(entry.second, [&](const CmId* id) { return test(*id); });
  });
}

}  // namespace uroce::verbs
