// Completion queues and completion channels.
#include <atomic>
#include <bit>
#include <future>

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

// Two links whose receivers complete on one extended CQ.
struct SharedCq {
  explicit SharedCq(uint32_t depth)
      : cq(create(device, depth), "ibv_create_cq_ex"),
        kept(device, {.recv_cq = cq}),
        doomed(device, {.recv_cq = cq}) {}
  static ibv_cq* create(const Device& device, uint32_t depth) {
    ibv_cq_init_attr_ex init{.cqe = depth, .wc_flags = IBV_WC_EX_WITH_QP_NUM};
    return ibv_cq_ex_to_cq(ibv_create_cq_ex(device.context, &init));
  }
  ibv_cq_ex* extended() const { return reinterpret_cast<ibv_cq_ex*>(static_cast<ibv_cq*>(cq)); }
  int start_poll() const {
    ibv_poll_cq_attr attr{};
    return ibv_start_poll(extended(), &attr);
  }
  // The wr_ids of one batch that goes on until the CQ is dry.
  std::vector<uint64_t> batch() const {
    std::vector<uint64_t> ids;
    if (start_poll() != 0) return ids;
    do {
      ids.push_back(extended()->wr_id);
    } while (ibv_next_poll(extended()) == 0 && ids.size() <= static_cast<size_t>(cq->cqe));
    ibv_end_poll(extended());
    return ids;
  }

  Device device;
  Cq cq;
  Link kept;
  Link doomed;
};

void batch_that_runs_dry_takes_each_entry_once() {
  SharedCq s(7);
  uint64_t id = 0;
  for (size_t round = 0; round < 21; ++round) {
    std::vector<uint64_t> ids(1 + round % 7);
    for (uint64_t& each : ids) deliver(s.kept, each = id++);
    expect(s.batch() == ids, "the batch is not what was delivered");
    expect(s.batch().empty(), "an empty CQ gave entries");
  }
}

void batch_that_ran_dry_stays_open() {
  SharedCq s(7);
  deliver(s.kept, 1);
  must(s.start_poll(), "ibv_start_poll");
  const int first_try = ibv_next_poll(s.extended());
  const int second_try = ibv_next_poll(s.extended());
  deliver(s.kept, 2);
  deliver(s.kept, 3);
  auto rival = std::async(std::launch::async, [&] { return next_completion(s.cq).wr_id; });
  const auto waited = rival.wait_for(std::chrono::duration<double>(quiet));
  const int third_try = ibv_next_poll(s.extended());
  const uint64_t id = s.extended()->wr_id;
  ibv_end_poll(s.extended());
  expect(waited == std::future_status::timeout, "another thread polled within the batch");
  expect(first_try == ENOENT && second_try == ENOENT, "an empty CQ gave entries");
  must(third_try, "ibv_next_poll");
  expect_eq(id, 2, "the batch's second wr_id");
  expect_eq(rival.get(), 3, "the other thread's wr_id");
}

void end_qp(End& end, bool destroy) { destroy ? end.qp.reset() : move_to(end.qp, IBV_QPS_RESET); }

// Each pattern of the two QPs' entries in a CQ of 7, at changing places in its ring.
void ended_qp_leaves_only_the_others_entries(bool destroy) {
  const Device device;
  const Cq cq = make_cq(device.context, 7);
  Link kept(device, {.recv_cq = cq});
  for (unsigned pattern = 0; pattern < 32; ++pattern) {
    Link doomed(device, {.recv_cq = cq});
    const auto is_doomed = [&](uint64_t id) { return (pattern >> id & 1) != 0; };
    for (uint64_t id = 0; id < 5; ++id) deliver(is_doomed(id) ? doomed : kept, id);
    end_qp(doomed.receiver, destroy);
    // The room is free again: with these the CQ is just full.
    const auto end = static_cast<uint64_t>(cq->cqe) + std::popcount(pattern);
    for (uint64_t id = 5; id < end; ++id) deliver(kept, id);
    for (uint64_t id = 0; id < end; ++id) {
      if (!is_doomed(id)) expect_completion(cq, id);
    }
  }
  expect_no_completion(cq);
  device.expect_no_event();
}

void ended_qp_leaves_no_flushed_entries(bool destroy) {
  const Device device;
  Link link(device);
  link.send(request(IBV_WR_SEND, {}, 1));
  link.send(request(IBV_WR_SEND, {}, 2));
  for (uint64_t id = 3; id < 5; ++id) post_receive(link.sender.qp, ibv_sge{}, id);
  move_to(link.sender.qp, IBV_QPS_ERR);
  expect_completion(link.sender.sends, 1, IBV_WC_WR_FLUSH_ERR);
  expect_completion(link.sender.receives, 3, IBV_WC_WR_FLUSH_ERR);
  end_qp(link.sender, destroy);
  expect_no_completion(link.sender.sends);
  expect_no_completion(link.sender.receives);
}

void refused_reset_keeps_the_entries() {
  SharedCq s(7);
  deliver(s.kept, 1);
  ibv_qp_attr attr{.qp_state = IBV_QPS_RESET};
  expect_errno(ibv_modify_qp(s.kept.receiver.qp, &attr, IBV_QP_STATE | IBV_QP_SQ_PSN), EINVAL,
               "moving to RESET with a PSN");
  expect_completion(s.cq, 1);
}

void entries_are_removed_after_a_resize() {
  SharedCq s(7);
  for (uint64_t id = 0; id < 6; ++id) deliver(id % 2 == 0 ? s.kept : s.doomed, id);
  must(ibv_resize_cq(s.cq, 100), "ibv_resize_cq");
  deliver(s.doomed, 6);
  s.doomed.receiver.qp.reset();
  must(ibv_resize_cq(s.cq, 3), "shrinking a CQ to the entries that are left");
  expect(s.batch() == std::vector<uint64_t>{0, 2, 4}, "the other QP's entries are not all there");
}

void qp_can_be_destroyed_within_a_batch() {
  SharedCq s(7);
  for (uint64_t id = 0; id < 6; ++id) deliver(id % 2 == 0 ? s.doomed : s.kept, id);
  const uint32_t qpn = s.doomed.receiver.qp->qp_num;
  must(s.start_poll(), "ibv_start_poll");
  s.doomed.receiver.qp.reset();
  const uint32_t current_qpn = ibv_wc_read_qp_num(s.extended());
  const int result = ibv_next_poll(s.extended());
  const uint64_t next_id = s.extended()->wr_id;
  ibv_end_poll(s.extended());
  expect_eq(current_qpn, qpn, "the current entry's qp_num");
  must(result, "ibv_next_poll");
  expect_eq(next_id, 1, "the next wr_id");
  expect(s.batch() == std::vector<uint64_t>{3, 5}, "the rest is not the other QP's entries");
}

// One thread keeps a QP busy and polls, both ways, while another destroys QPs on the same CQ.
void removal_loses_nothing_of_a_stream() {
  constexpr uint64_t burst = 32, victims = 200, victims_id = uint64_t{1} << 40;
  SharedCq s(255);
  std::atomic<uint64_t> destroyed = 0;
  auto destroyer = std::async(std::launch::async, [&] {
    for (uint64_t victim = 0; victim < victims; destroyed = ++victim) {
      End end(s.device, {.recv_cq = s.cq});
      must(end.to_init().apply(end.qp), "moving to INIT");
      for (int i = 0; i < 8; ++i) post_receive(end.qp, ibv_sge{}, victims_id + victim);
      move_to(end.qp, IBV_QPS_ERR);
    }
  });
  uint64_t next = 0;
  const auto poll = [&](bool in_a_batch) {
    const uint64_t gone = destroyed;
    std::vector<uint64_t> ids;
    if (in_a_batch) ids = s.batch();
    if (ibv_wc wc{}; !in_a_batch && ibv_poll_cq(s.cq, 1, &wc) == 1) ids.push_back(wc.wr_id);
    for (const uint64_t id : ids) {
      if (id < victims_id) expect_eq(id, next++, "the stream's wr_id");
      expect(id < victims_id || id - victims_id >= gone, "an entry outlived its QP");
    }
  };
  for (uint64_t sent = 0;
       destroyer.wait_for(std::chrono::seconds(0)) != std::future_status::ready;) {
    for (uint64_t i = 0; i < burst; ++i) {
      post_receive(s.kept.receiver.qp, ibv_sge{}, sent++);
      s.kept.send(request(IBV_WR_SEND, {}));
    }
    const auto has_caught_up = [&] {
      for (uint64_t i = 0; i < burst && next + burst < sent; ++i) poll(sent % (3 * burst) == 0);
      return next + burst >= sent;
    };
    expect(wait_until(has_caught_up), "the stream has lost entries");
    for (uint64_t i = 0; i < burst; ++i) expect_completion(s.kept.sender.sends);
  }
  destroyer.get();
  s.device.expect_no_event();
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

void removal_leaves_the_cq_armed() {
  Notified n;
  {
    Link doomed(n.device, {.recv_cq = n.cq});
    deliver(doomed, 1);
    n.arm();
  }
  n.expect_no_event();
  deliver(n.link, 2);
  n.expect_event();
  expect_completion(n.cq, 2);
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
  constexpr const char* overruns = "the provider's ibv_next_poll oversteps a CQ that runs dry";
  constexpr const char* stays = "the provider leaves an ended QP's entries in its CQs";
  return {
      {"cq_extended", extended_cq_reports_each_field},
      {"cq_batch_runs_dry", batch_that_runs_dry_takes_each_entry_once, overruns},
      {"cq_batch_stays_open", batch_that_ran_dry_stays_open, overruns},
      {"cq_qp_destroyed", [] { ended_qp_leaves_only_the_others_entries(true); }, stays},
      {"cq_qp_reset", [] { ended_qp_leaves_only_the_others_entries(false); }, stays},
      {"cq_qp_destroyed_in_error", [] { ended_qp_leaves_no_flushed_entries(true); }, stays},
      {"cq_qp_reset_in_error", [] { ended_qp_leaves_no_flushed_entries(false); }, stays},
      {"cq_qp_reset_refused", refused_reset_keeps_the_entries},
      {"cq_qp_destroyed_after_resize", entries_are_removed_after_a_resize, stays},
      {"cq_qp_destroyed_in_batch", qp_can_be_destroyed_within_a_batch, stays},
      {"cq_qp_destroyed_beside_stream", removal_loses_nothing_of_a_stream, stays},
      {"cq_resize", resizing_keeps_the_entries},
      {"cq_overflow", overflow_raises_an_event},
      {"cq_destroy_with_unread_error", destroying_a_cq_purges_its_unread_error},
      {"channel_arming", each_arming_gives_one_event},
      {"channel_earlier_entries", arming_ignores_earlier_entries},
      {"channel_solicited_send", solicited_arming_ignores_plain_sends},
      {"channel_solicited_error", solicited_arming_wakes_on_an_error},
      {"channel_qp_destroyed", removal_leaves_the_cq_armed, stays},
      {"channel_destroy_with_unread_events", destroying_a_cq_purges_its_unread_events},
  };
}

}  // namespace check
