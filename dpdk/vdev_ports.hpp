// The kinds of --vdev port, apart from memif.
#pragma once

#include "dpdk/ethdev.hpp"

namespace uroce::dpdk {

// A driver that needs no workaround, such as null or ring.
class PlainVdevPort final : public EthdevPort {
 public:
  PlainVdevPort(const PortOptions& options, Pool& pool);
};

// Replays and writes capture files, with a queue for each.
class PcapPort final : public EthdevPort {
 public:
  PcapPort(const PortOptions& options, Pool& pool);
};

// A neighbour of this machine's kernel, whose queue can wake an lcore.
class TapPort final : public EthdevPort {
 public:
  TapPort(const PortOptions& options, Pool& pool);
};

// af_xdp lends its pool to the kernel, which takes no buffer larger than a page. The driver copies
// what is sent into this pool. It is a base of the port so that it outlives the device.
struct XdpBuffers {
  std::unique_ptr<rte_mempool, void (*)(rte_mempool*)> xdp_pool{nullptr, rte_mempool_free};
};

// Takes a queue of a kernel interface for itself.
class XdpPort final : XdpBuffers, public EthdevPort {
 public:
  explicit XdpPort(const PortOptions& options);
};

}  // namespace uroce::dpdk
