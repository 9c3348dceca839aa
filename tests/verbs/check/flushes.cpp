// Flush. These cases need rdma-core 45 or later.
#include "tests/verbs/check/link.hpp"
#include "tests/verbs/newer.hpp"

namespace check {
namespace {

constexpr Setup flushing{.send_ops = qp_with_flush | IBV_QP_EX_WITH_RDMA_WRITE,
                         .access = remote_access | access_flush};

void flush_follows_writes(int more_access) {
  constexpr size_t length = 100'000;
  const Device device;
  const Pages file(length, Pages::file);
  const Region target(device.pd, file.bytes, all_access | access_flush | more_access);
  Region source(device.pd, length);
  const Link link(device, flushing);
  uint64_t seed = 0;
  for (uint8_t placement = 1; placement <= 3; ++placement) {
    for (const uint8_t selectivity : {flush_range, flush_region}) {
      source.fill(++seed);
      const ibv_sge sge = source.whole();
      ibv_send_wr write = aimed(request(IBV_WR_RDMA_WRITE, sge), target);
      write.send_flags = 0;
      post(link.sender.qp, write);
      // For a whole region the range means nothing.
      const uint64_t address = selectivity == flush_range ? target.address() : 1;
      post_flush(link.sender.qp, {target.mr->rkey, address, length, placement, selectivity}, seed);
      expect_eq(expect_completion(link.sender.sends, seed).opcode, wc_flush, "the opcode");
      target.expect_only(0, source.bytes);
    }
  }
}

void flush_of_all_the_address_space() {
  const Device device;
  const Mr all(ibv_reg_mr(device.pd, nullptr, SIZE_MAX, IBV_ACCESS_ON_DEMAND | access_flush),
               "ibv_reg_mr");
  const Link link(device, flushing);
  post_flush(link.sender.qp, {all->rkey, 0, 0, flush_persistent, flush_region});
  expect_completion(link.sender.sends);
}

void flush_is_refused() {
  struct Try {
    const char* what;
    unsigned qp_access;
    size_t length;
    uint8_t placement;
    ibv_wc_status status;
  };
  const Device device;
  const Region target(device.pd, 64, all_access | access_flush_global);
  for (const Try& one : {
           Try{"a type that the region lacks", access_flush, 64, 3, IBV_WC_REM_ACCESS_ERR},
           Try{"a type that the QP lacks", access_flush_persistent, 64, 1, IBV_WC_REM_INV_REQ_ERR},
           Try{"past the region's end", access_flush, 65, 1, IBV_WC_REM_ACCESS_ERR},
           Try{"no type", access_flush, 64, 0, IBV_WC_REM_INV_REQ_ERR},
           Try{"a type that fits no FETH", access_flush, 64, 17, IBV_WC_LOC_QP_OP_ERR},
       }) {
    within(one.what, [&] {
      const Link link(device, {.send_ops = qp_with_flush, .access = one.qp_access});
      post_flush(link.sender.qp, {target.mr->rkey, target.address(), one.length, one.placement});
      expect_completion(link.sender.sends, 0, one.status);
    });
  }
}

}  // namespace

Cases flush_cases() {
  return {{"wr_flush_follows_writes", [] { flush_follows_writes(0); }},
          {"wr_flush_on_demand", [] { flush_follows_writes(IBV_ACCESS_ON_DEMAND); }},
          {"wr_flush_implicit", flush_of_all_the_address_space},
          {"wr_flush_refused", flush_is_refused}};
}

}  // namespace check
