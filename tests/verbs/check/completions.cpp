// Completion queues and completion channels.
#include "tests/verbs/check/link.hpp"

namespace check {
namespace {

void deliver(Link& link, uint64_t id, unsigned flags = 0) {
  const ibv_sge nothing{};
  post_receive(link.receiver.qp, nothing, id);
  ibv_send_wr wr = request(IBV_WR_SEND, nothing, id);
  wr.send_flags |= flags;
  link.run(wr);
}

void extended_cq_reports_each_field() {
  const Device device;
  ibv_cq_init_attr_ex init{
      .cqe = 8, .wc_flags = IBV_WC_EX_WITH_BYTE_LEN | IBV_WC_EX_WITH_IMM | IBV_WC_EX_WITH_QP_NUM};
  ibv_cq_ex* cq = ibv_create_cq_ex(device.context, &init);
  const Cq owner(ibv_cq_ex_to_cq(cq), "ibv_create_cq_ex");
  Link link(device, {.recv_cq = owner});
  const Region region(device.pd, 200);
  ibv_poll_cq_attr attr{};
  for (uint32_t id = 1; id <= 40; ++id) {
    post_receive(link.receiver.qp, region.sge(100, 100), id);
    const ibv_sge sge = region.sge(0, id);
    ibv_send_wr wr = request(IBV_WR_SEND_WITH_IMM, sge);
    wr.imm_data = ~id;
    link.run(wr);
    // One entry a poll: the provider's ibv_next_poll overruns the ring before rdma-core 55.
    expect(wait_until([&] { return ibv_start_poll(cq, &attr) == 0; }), "no completion came");
    ibv_wc wc{.wr_id = cq->wr_id, .status = cq->status, .opcode = ibv_wc_read_opcode(cq)};
    wc.byte_len = ibv_wc_read_byte_len(cq);
    wc.qp_num = ibv_wc_read_qp_num(cq);
    wc.wc_flags = ibv_wc_read_wc_flags(cq);
    ibv_end_poll(cq);
    expect_eq(wc.status, IBV_WC_SUCCESS, "the status");
    expect_eq(wc.wr_id, id, "wr_id");
    expect_eq(wc.opcode, IBV_WC_RECV, "the opcode");
    expect_eq(wc.byte_len, id, "byte_len");
    expect_eq(wc.qp_num, link.receiver.qp->qp_num, "qp_num");
    expect((wc.wc_flags & IBV_WC_WITH_IMM) != 0, "IBV_WC_WITH_IMM is not set");
  }
  expect_errno(ibv_start_poll(cq, &attr), ENOENT, "polling an empty CQ");
}

void resizing_keeps_the_entries() {
  const Device device;
  const Cq cq = make_cq(device.context, 7);
  Link link(device, {.recv_cq = cq});
  for (uint64_t id = 0; id < 5; ++id) deliver(link, id);
  for (uint64_t id = 0; id < 4; ++id) expect_completion(cq, id);
  for (uint64_t id = 5; id < 11; ++id) deliver(link, id);  // wraps the ring
  expect_errno(ibv_resize_cq(cq, 2), EINVAL, "shrinking a CQ below its entries");
  must(ibv_resize_cq(cq, 100), "ibv_resize_cq");
  expect_at_least(cq->cqe, 100, "cqe");
  for (uint64_t id = 11; id < 104; ++id) deliver(link, id);
  for (uint64_t id = 4; id < 104; ++id) expect_completion(cq, id);
  must(ibv_resize_cq(cq, 2), "shrinking an empty CQ");
  link.expect_working();
  device.expect_no_event();
}

void overflow_raises_an_event() {
  const Device device;
  const Cq cq = make_cq(device.context, 3);
  Link link(device, {.recv_cq = cq});
  for (int id = 0; id < cq->cqe; ++id) deliver(link, id);
  device.expect_no_event();
  post_receive(link.receiver.qp, ibv_sge{});
  link.send(request(IBV_WR_SEND, {}));
  device.expect_event(IBV_EVENT_CQ_ERR, cq);
}

struct Notified {
  void arm(bool solicited_only = false) {
    must(ibv_req_notify_cq(cq, solicited_only), "ibv_req_notify_cq");
  }
  void expect_event() {
    expect(readable(channel->fd, patience), "no completion event came");
    ibv_cq* named = nullptr;
    void* cookie = nullptr;
    must(ibv_get_cq_event(channel, &named, &cookie), "ibv_get_cq_event");
    ibv_ack_cq_events(named, 1);
    expect(named == cq, "the event names another CQ");
  }
  void expect_no_event() { expect(!readable(channel->fd, quiet), "a stray completion event came"); }

  Device device;
  CompChannel channel{ibv_create_comp_channel(device.context), "ibv_create_comp_channel"};
  Cq cq = make_cq(device.context, 64, channel);
  Link link{device, {.recv_cq = cq}};
};

void each_arming_gives_one_event() {
  Notified n;
  deliver(n.link, 0);
  n.expect_no_event();
  expect_completion(n.cq, 0);
  for (uint64_t id = 1; id < 200; ++id) {
    n.arm();
    deliver(n.link, id);
    n.expect_event();
    expect_completion(n.cq, id, IBV_WC_SUCCESS, 0);  // the entry comes before its event
  }
  deliver(n.link, 0);
  n.expect_no_event();
  set_nonblocking(n.channel->fd);
  ibv_cq* named = nullptr;
  void* cookie = nullptr;
  expect_errno(ibv_get_cq_event(n.channel, &named, &cookie), EAGAIN, "reading an empty channel");
}

void arming_ignores_earlier_entries() {
  Notified n;
  deliver(n.link, 0);
  n.arm();
  n.expect_no_event();
  deliver(n.link, 1);
  n.expect_event();
}

void solicited_arming_ignores_plain_sends() {
  Notified n;
  n.arm(true);
  deliver(n.link, 0);
  n.expect_no_event();
  deliver(n.link, 1, IBV_SEND_SOLICITED);
  n.expect_event();
}

void solicited_arming_wakes_on_an_error() {
  Notified n;
  n.arm(true);
  post_receive(n.link.receiver.qp, ibv_sge{});
  move_to(n.link.receiver.qp, IBV_QPS_ERR);
  n.expect_event();
}

void destroying_a_cq_purges_its_unread_events() {
  Notified n;
  {
    const Cq doomed = make_cq(n.device.context, 8, n.channel);
    Link link(n.device, {.recv_cq = doomed});
    for (uint64_t id = 0; id < 3; ++id) {
      must(ibv_req_notify_cq(doomed, 0), "ibv_req_notify_cq");
      deliver(link, id);
    }
    expect(readable(n.channel->fd, patience), "no completion event came");
    n.arm();
    deliver(n.link, 0);
  }
  n.expect_event();
  n.expect_no_event();
}

void destroying_a_cq_purges_its_unread_error() {
  const Device device;
  {
    const Cq cq = make_cq(device.context, 1);
    Link link(device, {.recv_cq = cq});
    for (int id = 0; id <= cq->cqe; ++id) post_receive(link.receiver.qp, ibv_sge{});
    move_to(link.receiver.qp, IBV_QPS_ERR);
    expect(readable(device.context->async_fd, patience), "no overflow event came");
  }
  device.expect_no_event();
}

}  // namespace

Cases cq_cases() {
  return {
      {"cq_extended", extended_cq_reports_each_field},
      {"cq_resize", resizing_keeps_the_entries},
      {"cq_overflow", overflow_raises_an_event},
      {"cq_destroy_with_unread_error", destroying_a_cq_purges_its_unread_error},
      {"channel_arming", each_arming_gives_one_event},
      {"channel_earlier_entries", arming_ignores_earlier_entries},
      {"channel_solicited_send", solicited_arming_ignores_plain_sends},
      {"channel_solicited_error", solicited_arming_wakes_on_an_error},
      {"channel_destroy_with_unread_events", destroying_a_cq_purges_its_unread_events},
  };
}

}  // namespace check
