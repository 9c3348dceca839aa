// Flush, which libibverbs has from rdma-core 45 on, for programs that are built with older headers.
#pragma once

#include <cstring>

#include "tests/verbs/objects.hpp"

namespace check {

constexpr int access_flush_global = 1 << 8, access_flush_persistent = 1 << 9;
constexpr int access_flush = access_flush_global | access_flush_persistent;
constexpr uint64_t qp_with_flush = 1 << 11;
constexpr unsigned wc_flush = 8;
constexpr uint8_t flush_global = 1, flush_persistent = 2;
constexpr uint8_t flush_range = 0, flush_region = 1;

struct Flush {
  uint32_t rkey;
  uint64_t address;
  size_t length;
  uint8_t placement = flush_global;
  uint8_t selectivity = flush_range;
};

// Its builder follows that of Atomic Write.
inline void add_flush(ibv_qp_ex* qp, const Flush& flush) {
  using Builder = void(ibv_qp_ex*, uint32_t, uint64_t, size_t, uint8_t, uint8_t);
  Builder* build = nullptr;
  std::memcpy(&build,
              reinterpret_cast<char*>(qp) + offsetof(ibv_qp_ex, wr_atomic_write) + sizeof build,
              sizeof build);
  build(qp, flush.rkey, flush.address, flush.length, flush.placement, flush.selectivity);
}

// Posts one signalled request, which `build(qp)` makes with ibv_wr_*.
template <class Build>
void post_built(ibv_qp* plain, uint64_t id, Build build) {
  ibv_qp_ex* qp = ibv_qp_to_qp_ex(plain);
  ibv_wr_start(qp);
  qp->wr_id = id;
  qp->wr_flags = IBV_SEND_SIGNALED;
  build(qp);
  must(ibv_wr_complete(qp), "ibv_wr_complete");
}

inline void post_flush(ibv_qp* qp, const Flush& flush, uint64_t id = 0) {
  post_built(qp, id, [&](ibv_qp_ex* on) { add_flush(on, flush); });
}

}  // namespace check
