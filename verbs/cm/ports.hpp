// rdma_cm's port spaces: which ids hold a port, by Linux's rules, and which one takes a request.
#pragma once

#include <vector>

#include "verbs/cm/id.hpp"

namespace uroce::verbs {

class CmPorts {
 public:
  static constexpr uint16_t first_ephemeral = 32768;
  static constexpr uint16_t ephemeral_count = 28232;

  explicit CmPorts(uint32_t seed) : cursor_(seed % ephemeral_count) {}

  // Takes id.local.port, or chooses one if that is 0. Returns an errno.
  int acquire(CmId& id);
  void release(CmId& id);
  // The errno for sharing the id's port with its other holders, or 0.
  int conflict(const CmId& id, bool reuse_address) const;
  CmId* listener(uint64_t service_id, const Ip& address, bool from_this_host) const;
  size_t size() const { return holders_.size(); }

 private:
  static uint64_t key(const CmId& id) {
    return cm::service_id(static_cast<uint16_t>(id.space), id.local.port);
  }

  bool choose_port(CmId& id);

  std::map<uint64_t, std::vector<CmId*>> holders_;  // By service id.
  uint32_t cursor_;
};

}  // namespace uroce::verbs
