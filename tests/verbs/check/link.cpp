#include "tests/verbs/check/link.hpp"

namespace check {
namespace {

// Close to the end, so that most cases wrap their PSNs.
constexpr uint32_t first_psn = 0xfffff8;

bool is_reliable(ibv_qp_type type) { return type == IBV_QPT_RC || type == IBV_QPT_XRC_SEND; }

Setup for_sender(Setup setup) {
  setup.srq = nullptr;
  setup.recv_cq = nullptr;
  return setup;
}

}  // namespace

Device::Device() {
  must(ibv_query_device(context, &limits), "ibv_query_device");
  must(ibv_query_port(context, 1, &port), "ibv_query_port");
  must(ibv_query_gid(context, 1, gid_index, &gid), "ibv_query_gid");
}

ibv_ah_attr Device::path() const {
  return {.grh = {.dgid = gid, .sgid_index = static_cast<uint8_t>(gid_index), .hop_limit = 64},
          .is_global = 1,
          .port_num = 1};
}

void Device::expect_event(ibv_event_type type, const void* object) const {
  const std::string wanted = ibv_event_type_str(type);
  if (!readable(context->async_fd, patience)) fail("no event '" + wanted + "' came");
  ibv_async_event event{};
  must(ibv_get_async_event(context, &event), "ibv_get_async_event");
  ibv_ack_async_event(&event);
  if (event.event_type != type) {
    fail("expected the event '" + wanted + "', got '" + ibv_event_type_str(event.event_type) + "'");
  }
  expect(static_cast<void*>(event.element.qp) == object, "the event names another object");
}

void Device::expect_no_event() const {
  expect(!readable(context->async_fd, quiet), "a stray asynchronous event came");
}

End::End(const Device& owner, const Setup& wanted) : device(owner), setup(wanted) {
  const int cq_depth = std::min(static_cast<int>(setup.depth), device.limits.max_cqe);
  sends = make_cq(device.context, cq_depth);
  receives = make_cq(device.context, cq_depth);
  ibv_qp_init_attr_ex init{
      .send_cq = sends,
      .recv_cq = setup.recv_cq != nullptr ? setup.recv_cq : receives,
      .srq = setup.srq,
      .cap = {setup.depth, setup.depth, setup.sges, setup.sges, setup.inline_size},
      .qp_type = setup.type,
      .sq_sig_all = setup.signal_all,
      .comp_mask = IBV_QP_INIT_ATTR_PD,
      .pd = device.pd,
      .send_ops_flags = setup.send_ops};
  if (setup.send_ops != 0) init.comp_mask |= IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;
  qp = Qp(ibv_create_qp_ex(device.context, &init), "ibv_create_qp");
}

Transition End::to_init() const {
  return {
      {.qp_state = IBV_QPS_INIT, .qkey = test_qkey, .qp_access_flags = setup.access, .port_num = 1},
      IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT |
          (setup.type == IBV_QPT_UD ? IBV_QP_QKEY : IBV_QP_ACCESS_FLAGS)};
}

Transition End::to_rtr(uint32_t peer) const {
  int mask = IBV_QP_STATE;
  if (setup.type != IBV_QPT_UD) {
    mask |= IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN;
  }
  if (is_reliable(setup.type)) mask |= IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
  return {{.qp_state = IBV_QPS_RTR,
           .path_mtu = device.port.active_mtu,
           .rq_psn = first_psn,
           .dest_qp_num = peer,
           .ah_attr = device.path(),
           .max_dest_rd_atomic = setup.rd_atomic,
           .min_rnr_timer = setup.rnr_timer},
          mask};
}

Transition End::to_rts() const {
  int mask = IBV_QP_STATE | IBV_QP_SQ_PSN;
  if (is_reliable(setup.type)) {
    mask |= IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC;
  }
  return {{.qp_state = IBV_QPS_RTS,
           .sq_psn = first_psn,
           .max_rd_atomic = setup.rd_atomic,
           .timeout = setup.timeout,
           .retry_cnt = setup.retries,
           .rnr_retry = setup.rnr_retries},
          mask};
}

void End::connect(uint32_t peer) {
  must(to_init().apply(qp), "moving to INIT");
  must(to_rtr(peer).apply(qp), "moving to RTR");
  must(to_rts().apply(qp), "moving to RTS");
}

Link::Link(const Device& device, const Setup& setup)
    : sender(device, for_sender(setup)), receiver(device, setup) {
  if (setup.type == IBV_QPT_UD) {
    ibv_ah_attr path = device.path();
    ah = Ah(ibv_create_ah(device.pd, &path), "ibv_create_ah");
  }
  connect();
}

void Link::connect() {
  sender.connect(receiver.qp->qp_num);
  receiver.connect(sender.qp->qp_num);
}

void Link::send(ibv_send_wr wr) {
  if (ah != nullptr) wr.wr.ud = {ah, receiver.qp->qp_num, test_qkey};
  post(sender.qp, wr);
}

ibv_wc Link::run(const ibv_send_wr& wr, ibv_wc_status status) {
  send(wr);
  return expect_completion(sender.sends, wr.wr_id, status);
}

void Link::expect_working() {
  constexpr size_t length = 100;
  const size_t header = ah != nullptr ? grh_size : 0;
  Region source(sender.device.pd, length);
  const Region target(sender.device.pd, header + length);
  source.fill();
  post_receive(receiver.qp, target.whole(), 77);
  run(request(IBV_WR_SEND, source.whole(), 78));
  expect_completion(receiver.qp->recv_cq, 77);
  expect_bytes(target.part(header, length), source.bytes);
}

Srq make_srq(const Device& device, uint32_t depth, uint32_t sges) {
  ibv_srq_init_attr init{.attr = {.max_wr = depth, .max_sge = sges}};
  return {ibv_create_srq(device.pd, &init), "ibv_create_srq"};
}

void post_shared(ibv_srq* srq, std::span<ibv_sge> sges, uint64_t id) {
  ibv_recv_wr wr{id, nullptr, sges.data(), static_cast<int>(sges.size())};
  ibv_recv_wr* bad = nullptr;
  must(ibv_post_srq_recv(srq, &wr, &bad), "ibv_post_srq_recv");
}

Mw make_window(const Device& device, ibv_mw_type type) {
  return {ibv_alloc_mw(device.pd, type), "ibv_alloc_mw"};
}

void bind_window(End& end, ibv_mw* window, const Region& region, size_t offset, size_t length,
                 unsigned access) {
  const ibv_mw_bind_info info{region.mr, region.address(offset), length, access};
  if (window->type == IBV_MW_TYPE_1) {
    ibv_mw_bind bind{0, IBV_SEND_SIGNALED, info};
    must(ibv_bind_mw(end.qp, window, &bind), "ibv_bind_mw");
  } else {
    ibv_send_wr wr{.opcode = IBV_WR_BIND_MW, .send_flags = IBV_SEND_SIGNALED};
    wr.bind_mw = {window, ibv_inc_rkey(window->rkey), info};
    post(end.qp, wr);
    window->rkey = wr.bind_mw.rkey;
  }
  expect_eq(expect_completion(end.sends).opcode, IBV_WC_BIND_MW, "the bind's opcode");
}

}  // namespace check
