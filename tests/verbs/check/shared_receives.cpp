// Shared receive queues.
#include "tests/verbs/check/link.hpp"

namespace check {
namespace {

struct Shared {
  void stock(uint64_t from, uint64_t to) {
    for (uint64_t id = from; id < to; ++id) post_shared(srq, {}, id);
  }
  static void consume(Link& through, uint64_t from, uint64_t to) {
    for (uint64_t id = from; id < to; ++id) {
      through.run(request(IBV_WR_SEND, {}));
      expect_completion(through.receiver.receives, id);
    }
  }
  ibv_srq_attr attributes() const {
    ibv_srq_attr attr{};
    must(ibv_query_srq(srq, &attr), "ibv_query_srq");
    return attr;
  }

  Device device;
  Srq srq = make_srq(device, 15);
  Link link{device, {.srq = srq}};
};

void qps_take_receives_in_turn() {
  constexpr size_t count = 8, length = 5000;
  Shared s;
  Link other(s.device, {.srq = s.srq});
  Region source(s.device.pd, count * length);
  const Region target(s.device.pd, count * length);
  source.fill();
  for (size_t id = 0; id < count; ++id) {
    ibv_sge sge = target.sge(id * length, length);
    post_shared(s.srq, {&sge, 1}, id);
  }
  for (size_t id = 0; id < count; ++id) {
    Link& link = id % 2 == 0 ? s.link : other;
    link.run(request(IBV_WR_SEND, source.sge(id * length, length)));
    expect_eq(expect_completion(link.receiver.receives, id).qp_num, link.receiver.qp->qp_num,
              "qp_num");
  }
  target.expect_only(0, source.bytes);
}

void limit_event_comes_once_below_the_limit() {
  Shared s;
  s.stock(0, 8);
  ibv_srq_attr attr{.srq_limit = 5};
  must(ibv_modify_srq(s.srq, &attr, IBV_SRQ_LIMIT), "ibv_modify_srq");
  expect_eq(s.attributes().srq_limit, 5, "srq_limit");
  Shared::consume(s.link, 0, 3);
  s.device.expect_no_event();
  Shared::consume(s.link, 3, 4);
  s.device.expect_event(IBV_EVENT_SRQ_LIMIT_REACHED, s.srq);
  expect_eq(s.attributes().srq_limit, 0, "srq_limit after the event");
  Shared::consume(s.link, 4, 8);
  s.device.expect_no_event();
}

void resizing_keeps_the_receives() {
  Shared s;
  s.stock(0, 12);
  Shared::consume(s.link, 0, 10);
  s.stock(12, 22);  // wraps the ring
  ibv_srq_attr attr{.max_wr = 100};
  must(ibv_modify_srq(s.srq, &attr, IBV_SRQ_MAX_WR), "ibv_modify_srq");
  expect_at_least(s.attributes().max_wr, 100, "max_wr");
  s.stock(22, 110);
  Shared::consume(s.link, 10, 110);
}

void failed_qp_leaves_the_receives_to_others() {
  Shared s;
  Link other(s.device, {.srq = s.srq});
  s.stock(0, 4);
  move_to(s.link.receiver.qp, IBV_QPS_ERR);
  expect_no_completion(s.link.receiver.receives);
  Shared::consume(other, 0, 4);
}

void destroyed_qp_takes_only_its_own_completions() {
  Shared s;
  ibv_cq* cq = s.link.receiver.receives;
  const uint32_t capacity = s.attributes().max_wr;
  s.stock(0, capacity);
  {
    Link doomed(s.device, {.srq = s.srq, .recv_cq = cq});
    for (int id = 0; id < 6; ++id) (id % 2 == 0 ? s.link : doomed).run(request(IBV_WR_SEND, {}));
  }
  for (const uint64_t id : {0, 2, 4}) expect_completion(cq, id);
  s.stock(capacity, capacity + 6);  // the removed ones have left room too
  Shared::consume(s.link, 6, capacity + 6);
}

void last_wqe_is_reported_once() {
  Shared s;
  s.stock(0, 4);
  move_to(s.link.receiver.qp, IBV_QPS_ERR);
  s.device.expect_event(IBV_EVENT_QP_LAST_WQE_REACHED, s.link.receiver.qp);
  move_to(s.link.receiver.qp, IBV_QPS_ERR);
  move_to(s.link.sender.qp, IBV_QPS_ERR);  // it has no SRQ
  s.device.expect_no_event();
}

}  // namespace

Cases srq_cases() {
  return {
      {"srq_shared", qps_take_receives_in_turn},
      {"srq_limit", limit_event_comes_once_below_the_limit},
      {"srq_resize", resizing_keeps_the_receives},
      {"srq_outlives_failed_qp", failed_qp_leaves_the_receives_to_others},
      {"srq_outlives_destroyed_qp", destroyed_qp_takes_only_its_own_completions,
       "the provider leaves an ended QP's entries in its CQs"},
      {"srq_last_wqe_reached", last_wqe_is_reported_once, "rxe never raises LAST_WQE_REACHED"},
  };
}

}  // namespace check
