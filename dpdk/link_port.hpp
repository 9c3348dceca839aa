// A --link: a memif port that finds its peer by name, connects again, and can wake a sleeper.
#pragma once

#include "dpdk/link.hpp"
#include "dpdk/memif_port.hpp"

namespace uroce::dpdk {

// It is a base of the port so that it comes before the device, and outlives it.
struct LinkEnd {
  Link end;
};

class LinkPort final : LinkEnd, public MemifPort {
 public:
  LinkPort(const PortOptions& options, Pool& pool);

  LinkStatus link() override;
  std::optional<Cidr> default_address() const override { return end.default_address(); }

 private:
  void connect();

  bool started_ = false;  // These two are for the second end.
  Time next_connect_{};
};

}  // namespace uroce::dpdk
