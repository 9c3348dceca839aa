// The advertised limits are at least rxe's, and can be reached.
#include <algorithm>

#include "tests/verbs/check/link.hpp"

namespace check {
namespace {

constexpr size_t object_count = 16384;

void advertised_limits_match_rxe() {
  const Device device;
  const ibv_device_attr& limits = device.limits;
  expect_at_least(limits.max_mr_size, ~uint64_t{0}, "max_mr_size");
  expect_at_least(limits.max_qp_wr, 1 << 20, "max_qp_wr");
  expect_at_least(limits.max_sge, 32, "max_sge");
  expect_at_least(limits.max_sge_rd, 32, "max_sge_rd");
  expect_at_least(limits.max_cqe, 32767, "max_cqe");
  expect_at_least(limits.max_qp_rd_atom, 128, "max_qp_rd_atom");
  expect_at_least(limits.max_qp_init_rd_atom, 128, "max_qp_init_rd_atom");
  expect_at_least(limits.max_srq_wr, 1 << 20, "max_srq_wr");
  expect_at_least(limits.max_srq_sge, 27, "max_srq_sge");
  expect_at_least(limits.max_mcast_qp_attach, 56, "max_mcast_qp_attach");
  expect_at_least(limits.atomic_cap, IBV_ATOMIC_HCA, "atomic_cap");
  expect_at_least(device.port.max_msg_sz, 8 << 20, "max_msg_sz");
  expect_at_least(limits.max_pd, object_count, "max_pd");
  expect_at_least(limits.max_mr, object_count, "max_mr");
  expect_at_least(limits.max_mw, object_count, "max_mw");
  expect_at_least(limits.max_ah, object_count, "max_ah");
  expect_at_least(limits.max_cq, object_count, "max_cq");
  expect_at_least(limits.max_srq, object_count, "max_srq");
  expect_at_least(limits.max_qp, object_count, "max_qp");
}

void work_queues_hold_max_qp_wr() {
  constexpr uint32_t chain_length = 1024;
  const Device device;
  const uint32_t depth = device.limits.max_qp_wr;
  End deep(device, {.depth = depth}), peer(device, {});
  deep.connect(peer.qp->qp_num);
  peer.connect(deep.qp->qp_num);
  const ibv_sge nothing{};
  for (uint32_t id = 0; id < depth; ++id) post_receive(deep.qp, nothing, id);

  // The Send finds no receive, so nothing behind it can leave the queue.
  post(deep.qp, request(IBV_WR_SEND, nothing, 1));
  std::vector<ibv_send_wr> chain(chain_length, {.opcode = IBV_WR_RDMA_WRITE});
  for (uint32_t i = 1; i < chain_length; ++i) chain[i].next = &chain[i - 1];
  for (uint32_t left = depth - 2; left > 0;) {
    const uint32_t count = std::min(left, chain_length);
    post(deep.qp, chain[count - 1]);
    left -= count;
  }
  post(deep.qp, request(IBV_WR_RDMA_WRITE, nothing, 2));
  post_receive(peer.qp, nothing);
  expect_completion(deep.sends, 1);
  expect_completion(deep.sends, 2, IBV_WC_SUCCESS, 240);
  post(peer.qp, request(IBV_WR_SEND, nothing));
  expect_completion(deep.receives, 0);
}

void cq_holds_max_cqe() {
  constexpr int batch = 16384;
  const Device device;
  const int depth = device.limits.max_cqe;
  const Cq cq = make_cq(device.context, depth);
  // Flushing receives is the cheapest way to make completions.
  std::vector<std::unique_ptr<End>> ends;
  for (int id = 0; id < depth;) {
    ends.push_back(std::make_unique<End>(device, Setup{.depth = batch, .recv_cq = cq}));
    const End& end = *ends.back();
    must(end.to_init().apply(end.qp), "moving to INIT");
    for (int i = 0; i < batch && id < depth; ++i) post_receive(end.qp, ibv_sge{}, id++);
    move_to(end.qp, IBV_QPS_ERR);
  }
  device.expect_no_event();
  std::vector<bool> seen(depth);
  for (int i = 0; i < depth; ++i) {
    const uint64_t id = next_completion(cq).wr_id;
    expect(!seen.at(id), "a receive completed twice");
    seen[id] = true;
  }
}

void srq_holds_max_srq_wr() {
  const Device device;
  const Srq srq = make_srq(device, device.limits.max_srq_wr);
  for (int id = 0; id < device.limits.max_srq_wr; ++id) post_shared(srq, {}, id);
  Link link(device, {.srq = srq});
  link.run(request(IBV_WR_SEND, {}));
  expect_completion(link.receiver.receives, 0);
}

std::vector<ibv_sge> single_bytes(const Region& region, size_t count) {
  std::vector<ibv_sge> sges(count);
  for (size_t i = 0; i < count; ++i) sges[i] = region.sge(i, 1);
  return sges;
}

void requests_take_max_sge() {
  const Device device;
  const ibv_device_attr& limits = device.limits;
  const Srq srq = make_srq(device, 1, limits.max_srq_sge);
  Link link(device, {.sges = static_cast<uint32_t>(limits.max_sge), .srq = srq});
  Region source(device.pd, page);
  Region target(device.pd, page);
  source.fill();
  const auto run = [&](ibv_wr_opcode opcode, const Region& near, const Region& far, int count) {
    const auto sges = single_bytes(near, count);
    ibv_send_wr wr = aimed(request(opcode, sges[0]), far);
    wr.num_sge = count;
    link.run(wr);
    target.expect_only(0, source.part(0, count));
    target.clear();
  };
  run(IBV_WR_RDMA_WRITE, source, target, limits.max_sge);
  run(IBV_WR_RDMA_READ, target, source, limits.max_sge_rd);
  auto sges = single_bytes(target, limits.max_srq_sge);
  post_shared(srq, sges, 0);
  link.run(request(IBV_WR_SEND, source.sge(0, sges.size())));
  expect_completion(link.receiver.receives);
  target.expect_only(0, source.part(0, sges.size()));
}

void reads_run_max_rd_atom_deep() {
  const Device device;
  const int depth =
      std::min({device.limits.max_qp_rd_atom, device.limits.max_qp_init_rd_atom, 255});
  const size_t count = 2 * depth;
  Link link(device, {.depth = 512, .rd_atomic = static_cast<uint8_t>(depth)});
  Region source(device.pd, count);
  const Region target(device.pd, count);
  source.fill();
  const auto sges = single_bytes(target, count);
  std::vector<ibv_send_wr> chain(count);
  for (size_t id = 0; id < count; ++id) {
    chain[id] = aimed(request(IBV_WR_RDMA_READ, sges[id], id), source, id);
    if (id > 0) chain[id - 1].next = &chain[id];
  }
  link.send(chain[0]);
  for (size_t id = 0; id < count; ++id) expect_completion(link.sender.sends, id);
  target.expect_only(0, source.bytes);
}

// The link is made first, so that its objects count towards the total.
template <class Make>
void many_exist(size_t in_fixture, Make make) {
  const Device device;
  Link link(device);
  std::vector<decltype(make(device, link))> objects;
  try {
    while (objects.size() + in_fixture < object_count) objects.push_back(make(device, link));
  } catch (const std::runtime_error& error) {
    fail("after " + std::to_string(objects.size() + in_fixture) + ": " + error.what());
  }
  link.run(request(IBV_WR_RDMA_WRITE, {}));
}

Pd one_pd(const Device& device, Link&) { return {ibv_alloc_pd(device.context), "ibv_alloc_pd"}; }
Region one_mr(const Device& device, Link&) { return {device.pd, 8}; }
Mw one_mw(const Device& device, Link&) { return make_window(device, IBV_MW_TYPE_1); }
Cq one_cq(const Device& device, Link&) { return make_cq(device.context, 1); }
Srq one_srq(const Device& device, Link&) { return make_srq(device, 1); }

Ah one_ah(const Device& device, Link&) {
  ibv_ah_attr path = device.path();
  return {ibv_create_ah(device.pd, &path), "ibv_create_ah"};
}

Qp one_qp(const Device& device, Link& link) {
  ibv_cq* cq = link.receiver.sends;
  ibv_qp_init_attr init{
      .send_cq = cq, .recv_cq = cq, .cap = {1, 1, 1, 1, 0}, .qp_type = IBV_QPT_RC};
  return {ibv_create_qp(device.pd, &init), "ibv_create_qp"};
}

}  // namespace

Cases limit_cases() {
  return {
      {"limits_advertised", advertised_limits_match_rxe},
      {"limits_sges", requests_take_max_sge},
      {"limits_read_depth", reads_run_max_rd_atom_deep},
      {"limits_cq_depth", cq_holds_max_cqe},
      {"limits_srq_depth", srq_holds_max_srq_wr},
      {"limits_qp_depth", work_queues_hold_max_qp_wr},
      {"limits_count_pd", [] { many_exist(1, one_pd); }},
      {"limits_count_mr", [] { many_exist(0, one_mr); }},
      {"limits_count_mw", [] { many_exist(0, one_mw); }},
      {"limits_count_ah", [] { many_exist(0, one_ah); }},
      {"limits_count_cq", [] { many_exist(4, one_cq); }},
      {"limits_count_srq", [] { many_exist(0, one_srq); }},
      {"limits_count_qp", [] { many_exist(2, one_qp); }},
  };
}

}  // namespace check
