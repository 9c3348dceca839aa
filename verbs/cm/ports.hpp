// rdma_cm's port spaces: which ids hold a port, by Linux's rules, and which one takes a request.
// Each device has its own ports, so ids meet only where their devices overlap.
#pragma once

#include <vector>

#include "verbs/cm/devices.hpp"

namespace uroce::verbs {

class CmPorts {
 public:
  static constexpr uint16_t first_ephemeral = 32768;
  static constexpr uint16_t ephemeral_count = 28232;

  CmPorts(const CmDevices& devices, uint32_t seed)
      : devices_(devices), cursor_(seed % ephemeral_count) {}

  // Takes id.local.port, or chooses one if that is 0. Returns an errno.
  int acquire(CmId& id);
  void release(CmId& id);
  // The errno for sharing the id's port with its other holders, or 0.
  int conflict(const CmId& id, bool reuse_address) const;
  // Views change, so several listeners may come to suit. The one that was bound first is chosen.
  CmId* listener(unsigned device, uint64_t service_id, const Ip& address, const Ip& peer) const;
  // How many ports have a holder that passes the test.
  size_t count(const std::function<bool(const CmId&)>& test) const;

 private:
  static uint64_t key(const CmId& id) {
    return cm::service_id(static_cast<uint16_t>(id.space), id.local.port);
  }

  bool overlap(const CmId& a, const CmId& b) const;
  bool choose_port(CmId& id);

  const CmDevices& devices_;
  std::map<uint64_t, std::vector<CmId*>> holders_;  // By service id.
  uint32_t cursor_;
};

}  // namespace uroce::verbs
