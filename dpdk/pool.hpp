// Frame buffers that are DPDK's mbufs, so that a port takes a frame with no copy. The pool frees
// all of them when it goes.
#pragma once

#include "nic/pool.hpp"

struct rte_mempool;

namespace uroce::dpdk {

// A Frame's `buffer` is its mbuf.
class Pool final : public nic::Pool {
 public:
  // What EAL needs in all. Each af_xdp port has buffers of its own.
  static size_t megabytes_for(unsigned buffers, unsigned xdp_ports = 1);

  explicit Pool(unsigned buffers);
  ~Pool() override;

  [[nodiscard]] bool take(std::span<uint8_t*> data) override;
  using nic::Pool::free;
  void free(std::span<const nic::Frame> frames) override;
  // Keeping a buffer costs less than freeing one and taking another.
  void recycle(std::span<const nic::Frame> frames, std::vector<uint8_t*>& spare) override;

  rte_mempool* native() const { return pool_; }

 private:
  rte_mempool* pool_;
};

}  // namespace uroce::dpdk
