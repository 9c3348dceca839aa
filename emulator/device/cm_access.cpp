#include "emulator/device/cm_access.hpp"

namespace uroce::emulator {

std::optional<Ip> CmAccess::default_address(bool v4) const {
  const auto& gids = host_.state().gids;
  // GID 0 is link-local, and so the last choice.
  for (size_t i = 1; i <= gids.size(); ++i) {
    const nic::PortAddress& address = gids[i % gids.size()];
    if (!address.is_free() && address.cidr.ip.is_v4() == v4) return address.cidr.ip;
  }
  return std::nullopt;
}

std::optional<uint8_t> CmAccess::gid_index(const Ip& ip) const {
  const nic::PortState& port = host_.state();
  const nic::PortAddress* address = port.find(ip);
  if (address == nullptr) return std::nullopt;
  return static_cast<uint8_t>(address - port.gids.data());
}

}  // namespace uroce::emulator
