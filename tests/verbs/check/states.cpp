// QP states: before RTS, SQD, SQE, ERR and RESET.
#include "tests/verbs/check/link.hpp"

namespace check {
namespace {

void posting_before_rts_is_refused(bool then_use) {
  const Device device;
  Link link(device);
  End& end = link.sender;
  const ibv_sge nothing{};
  const ibv_send_wr early = request(IBV_WR_SEND, nothing, 5);
  move_to(end.qp, IBV_QPS_RESET);
  expect_errno(try_post(end.qp, early), EINVAL, "posting in RESET");
  must(end.to_init().apply(end.qp), "moving to INIT");
  expect_errno(try_post(end.qp, early), EINVAL, "posting in INIT");
  must(end.to_rtr(link.receiver.qp->qp_num).apply(end.qp), "moving to RTR");
  expect_errno(try_post(end.qp, early), EINVAL, "posting in RTR");
  if (!then_use) return;
  must(end.to_rts().apply(end.qp), "moving to RTS");
  link.expect_working();
  expect_no_completion(end.sends);
}

void query_returns_what_was_set() {
  const Device device;
  const Link link(device, {.timeout = 15, .retries = 5, .rnr_retries = 4, .rd_atomic = 8});
  ibv_qp_attr attr{};
  ibv_qp_init_attr init{};
  const End& end = link.sender;
  must(ibv_query_qp(end.qp, &attr, end.to_init().mask | end.to_rtr(0).mask | end.to_rts().mask,
                    &init),
       "ibv_query_qp");
  expect_eq(attr.qp_state, IBV_QPS_RTS, "qp_state");
  expect_eq(attr.path_mtu, device.port.active_mtu, "path_mtu");
  expect_eq(attr.dest_qp_num, link.receiver.qp->qp_num, "dest_qp_num");
  expect_eq(attr.qp_access_flags, remote_access, "qp_access_flags");
  expect_eq(attr.timeout, 15, "timeout");
  expect_eq(attr.retry_cnt, 5, "retry_cnt");
  expect_eq(attr.rnr_retry, 4, "rnr_retry");
  expect_eq(attr.max_rd_atomic, 8, "max_rd_atomic");
  expect_eq(attr.ah_attr.grh.dgid.global.interface_id, device.gid.global.interface_id, "dgid");
  expect_at_least(init.cap.max_send_wr, end.setup.depth, "max_send_wr");
}

void depths_are_rounded_up_to_a_power_of_two() {
  const Device device;
  Link link(device, {.rd_atomic = 3});
  ibv_qp_attr attr{};
  ibv_qp_init_attr init{};
  must(ibv_query_qp(link.sender.qp, &attr, IBV_QP_MAX_QP_RD_ATOMIC | IBV_QP_MAX_DEST_RD_ATOMIC,
                    &init),
       "ibv_query_qp");
  expect_eq(attr.max_rd_atomic, 4, "max_rd_atomic");
  expect_eq(attr.max_dest_rd_atomic, 4, "max_dest_rd_atomic");
}

void reset_has_no_way_to_err() {
  const Device device;
  const End end(device, {});
  expect_errno(Transition{{.qp_state = IBV_QPS_ERR}, IBV_QP_STATE}.apply(end.qp), EINVAL,
               "RESET to ERR");
  expect_state(end.qp, IBV_QPS_RESET);
  must(end.to_init().apply(end.qp), "moving to INIT");
  for (const auto state : {IBV_QPS_ERR, IBV_QPS_ERR, IBV_QPS_RESET, IBV_QPS_RESET})
    move_to(end.qp, state);
}

void start_draining(ibv_qp* qp) {
  ibv_qp_attr attr{.qp_state = IBV_QPS_SQD, .en_sqd_async_notify = 1};
  must(ibv_modify_qp(qp, &attr, IBV_QP_STATE | IBV_QP_EN_SQD_ASYNC_NOTIFY), "moving to SQD");
}

void sqd_holds_new_requests_until_rts() {
  const Device device;
  Link link(device);
  link.expect_working();
  start_draining(link.sender.qp);
  device.expect_event(IBV_EVENT_SQ_DRAINED, link.sender.qp);
  expect_state(link.sender.qp, IBV_QPS_SQD);
  post_receive(link.receiver.qp, ibv_sge{});
  link.send(request(IBV_WR_SEND, {}, 1));
  expect_no_completion(link.receiver.receives);
  move_to(link.sender.qp, IBV_QPS_RTS);
  expect_completion(link.sender.sends, 1);
  expect_completion(link.receiver.receives);
  device.expect_no_event();
}

void sqd_finishes_a_started_request() {
  const Device device;
  Link link(device);
  link.send(request(IBV_WR_SEND, {}, 1));
  expect_no_completion(link.sender.sends);  // it is being answered with RNR NAKs
  start_draining(link.sender.qp);
  device.expect_no_event();
  post_receive(link.receiver.qp, ibv_sge{});
  expect_completion(link.sender.sends, 1);
  device.expect_event(IBV_EVENT_SQ_DRAINED, link.sender.qp);
}

void ud_send_error_stops_only_the_send_queue() {
  const Device device;
  Link link(device, {.type = IBV_QPT_UD});
  const Region region(device.pd, 100);
  const ibv_sge bad = region.sge(1, 100);
  post_receive(link.sender.qp, region.whole(), 9);
  link.run(request(IBV_WR_SEND, bad, 1), IBV_WC_LOC_PROT_ERR);
  expect_state(link.sender.qp, IBV_QPS_SQE);
  link.run(request(IBV_WR_SEND, {}, 2), IBV_WC_WR_FLUSH_ERR);

  const ibv_sge nothing{};
  ibv_send_wr back = request(IBV_WR_SEND, nothing);
  back.wr.ud = {link.ah, link.sender.qp->qp_num, test_qkey};
  post(link.receiver.qp, back);
  expect_completion(link.sender.receives, 9);
  move_to(link.sender.qp, IBV_QPS_RTS);
  link.expect_working();
}

void expect_flushed(ibv_cq* cq, uint64_t from, uint64_t to) {
  for (uint64_t id = from; id < to; ++id) expect_completion(cq, id, IBV_WC_WR_FLUSH_ERR);
  expect_no_completion(cq);
}

void moving_to_err_flushes_everything_once() {
  const Device device;
  Link link(device);
  const ibv_sge nothing{};
  for (uint64_t id = 0; id < 40; ++id) {
    ibv_send_wr wr = request(IBV_WR_SEND, nothing, id);  // the peer has no receive for it
    if (id % 2 == 1) wr.send_flags = 0;
    link.send(wr);
    post_receive(link.sender.qp, nothing, id);
  }
  move_to(link.sender.qp, IBV_QPS_ERR);
  within("sends", [&] { expect_flushed(link.sender.sends, 0, 40); });
  within("receives", [&] { expect_flushed(link.sender.receives, 0, 40); });
}

void failed_request_flushes_those_behind_it() {
  const Device device;
  Link link(device);
  const Region source(device.pd, 64);
  const Region target(device.pd, 64);
  const ibv_sge sge = source.whole();
  std::vector<ibv_send_wr> chain(20);
  for (uint64_t id = 0; id < chain.size(); ++id) {
    chain[id] = aimed(request(IBV_WR_RDMA_WRITE, sge, id), target, id == 5 ? 1 : 0);
    if (id > 0) chain[id - 1].next = &chain[id];
    post_receive(link.sender.qp, sge, id);
  }
  link.send(chain[0]);
  for (uint64_t id = 0; id < 5; ++id) expect_completion(link.sender.sends, id);
  expect_completion(link.sender.sends, 5, IBV_WC_REM_ACCESS_ERR);
  within("sends", [&] { expect_flushed(link.sender.sends, 6, 20); });
  within("receives", [&] { expect_flushed(link.sender.receives, 0, 20); });
}

void late_requests_are_flushed(bool receives) {
  const Device device;
  Link link(device);
  move_to(link.sender.qp, IBV_QPS_ERR);
  for (uint64_t id = 0; id < 3; ++id) {
    if (receives) {
      post_receive(link.sender.qp, ibv_sge{}, id);
    } else {
      link.send(request(IBV_WR_SEND, {}, id));
    }
    expect_flushed(receives ? link.sender.receives : link.sender.sends, id, id + 1);
  }
}

void reset_discards_work_and_allows_reuse() {
  const Device device;
  Link link(device);
  link.expect_working();
  post_receive(link.receiver.qp, ibv_sge{}, 1);
  move_to(link.sender.qp, IBV_QPS_ERR);
  move_to(link.sender.qp, IBV_QPS_RESET);
  move_to(link.receiver.qp, IBV_QPS_RESET);
  link.connect();
  link.expect_working();
}

}  // namespace

Cases state_cases() {
  return {
      {"state_early_post_refused", [] { posting_before_rts_is_refused(false); }},
      {"state_early_post_discarded", [] { posting_before_rts_is_refused(true); },
       "rxe runs a refused request once the QP reaches RTS"},
      {"state_query", query_returns_what_was_set},
      {"state_depths_rounded", depths_are_rounded_up_to_a_power_of_two},
      {"state_reset_to_err", reset_has_no_way_to_err},
      {"state_sqd_holds", sqd_holds_new_requests_until_rts,
       "rxe does not resume held requests on returning to RTS"},
      {"state_sqd_drains", sqd_finishes_a_started_request,
       "rxe reports a drained queue while a Send awaits its RNR retry"},
      {"state_sqe", ud_send_error_stops_only_the_send_queue, "rxe goes to ERR, never to SQE"},
      {"state_reset", reset_discards_work_and_allows_reuse},
      {"flush_on_modify", moving_to_err_flushes_everything_once},
      {"flush_on_failure", failed_request_flushes_those_behind_it},
      {"flush_late_sends", [] { late_requests_are_flushed(false); }},
      {"flush_late_receives", [] { late_requests_are_flushed(true); },
       "rxe does not flush a receive that is posted in ERR"},
  };
}

}  // namespace check
