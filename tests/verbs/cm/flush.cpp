// The client that tries Flush and Atomic Write on another host. It needs rdma-core 45 or later.
#include "tests/verbs/cm/cm.hpp"
#include "tests/verbs/newer.hpp"

namespace check {

void connect_flush(const Arguments& arguments) {
  constexpr size_t length = 10'000;
  const Channel channel;
  const Id id = make_id(channel);
  must(rdma_resolve_addr(id, nullptr, Address(arguments.host, arguments.port).get(), resolve_ms),
       "rdma_resolve_addr");
  channel.expect(RDMA_CM_EVENT_ADDR_RESOLVED);
  must(rdma_resolve_route(id, resolve_ms), "rdma_resolve_route");
  channel.expect(RDMA_CM_EVENT_ROUTE_RESOLVED);
  const Pd pd(ibv_alloc_pd(id->verbs), "ibv_alloc_pd");
  const Cq cq = make_cq(id->verbs, queue_depth);
  Region source(pd, length);
  const Region seen(pd, length);
  source.fill();
  ibv_qp_init_attr_ex attr{.send_cq = cq,
                           .recv_cq = cq,
                           .cap = {queue_depth, 1, 1, 1, 0},
                           .qp_type = IBV_QPT_RC,
                           .comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS,
                           .pd = pd,
                           .send_ops_flags = qp_with_flush | IBV_QP_EX_WITH_ATOMIC_WRITE};
  must(rdma_create_qp_ex(id, &attr), "rdma_create_qp_ex");
  const std::unique_ptr<rdma_cm_id, void (*)(rdma_cm_id*)> qp_goes_first(id, rdma_destroy_qp);
  rdma_conn_param parameters = default_parameters();
  must(rdma_connect(id, &parameters), "rdma_connect");
  const Offer offer = Offer::decode(channel.expect(RDMA_CM_EVENT_ESTABLISHED).private_data);

  post(id->qp, aimed(request(IBV_WR_RDMA_WRITE, source.whole(), 1), offer.address, offer.rkey));
  post_flush(id->qp, {offer.rkey, offer.address, length}, 2);
  post_flush(id->qp, {offer.rkey, 0, 0, flush_global, flush_region}, 3);
  const uint64_t word = 0x0123456789abcdef;
  post_built(id->qp, 4, [&](ibv_qp_ex* qp) {
    ibv_wr_atomic_write(qp, offer.rkey, offer.address + 16, &word);
  });
  post(id->qp, aimed(request(IBV_WR_RDMA_READ, seen.whole(), 5), offer.address, offer.rkey));
  expect_completion(cq, 1);
  for (const uint64_t flush : {2, 3})
    expect_eq(expect_completion(cq, flush).opcode, wc_flush, "the opcode");
  expect_eq(expect_completion(cq, 4).opcode, IBV_WC_ATOMIC_WRITE, "the opcode");
  expect_completion(cq, 5);
  source.set_word(16, word);
  expect_bytes(seen.bytes, source.bytes);

  post_flush(id->qp, {offer.rkey, offer.address + offer.length - 1, 2}, 6);
  expect_completion(cq, 6, IBV_WC_REM_ACCESS_ERR);
  must(rdma_disconnect(id), "rdma_disconnect");
  channel.expect(RDMA_CM_EVENT_DISCONNECTED);
  say("flushed, and wrote atomically");
}

}  // namespace check
