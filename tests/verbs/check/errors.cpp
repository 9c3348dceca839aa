// The completion status of each way in which a work request can fail.
#include <sys/mman.h>

#include "tests/verbs/check/link.hpp"

namespace check {
namespace {

constexpr uint32_t key_damage = 0x550000;

struct Transfer {
  explicit Transfer(const Setup& setup = {}, int target_access = all_access)
      : target(device.pd, 64, target_access), link(device, setup) {
    source.fill();
  }

  Device device;
  Region source{device.pd, 64};
  Region target;
  Link link;
};

void for_opcodes(std::initializer_list<ibv_wr_opcode> opcodes, void (*body)(ibv_wr_opcode)) {
  for (const auto opcode : opcodes) {
    within("opcode " + std::to_string(opcode), [&] { body(opcode); });
  }
}

void for_one_sided(void (*body)(ibv_wr_opcode)) {
  for_opcodes({IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ, IBV_WR_ATOMIC_FETCH_AND_ADD}, body);
}

// The peer executes an atomic in these two cases. It adds 0, so the target stays as it is.
void bad_lkey(ibv_wr_opcode opcode) {
  Transfer t;
  ibv_sge sge = t.source.sge(0, 8);
  sge.lkey ^= key_damage;
  t.link.run(aimed(request(opcode, sge), t.target), IBV_WC_LOC_PROT_ERR);
  expect_state(t.link.sender.qp, IBV_QPS_ERR);
  t.target.expect_untouched();
}

void sge_past_its_region(ibv_wr_opcode opcode) {
  Transfer t;
  t.link.run(aimed(request(opcode, t.source.sge(64, 8)), t.target), IBV_WC_LOC_PROT_ERR);
  t.target.expect_untouched();
}

void atomic_with_a_bad_lkey_is_executed() {
  Transfer t;
  t.source.clear();
  t.target.set_word(0, 2);
  ibv_sge sge = t.source.sge(0, 8);
  sge.lkey ^= key_damage;
  ibv_send_wr add = aimed(request(IBV_WR_ATOMIC_FETCH_AND_ADD, sge), t.target);
  add.wr.atomic.compare_add = 5;
  t.link.run(add, IBV_WC_LOC_PROT_ERR);
  expect_eq(t.target.word(0), 7, "the target's word");
  t.source.expect_untouched();
}

void bad_rkey_is_found_before_a_bad_lkey(ibv_wr_opcode opcode) {
  Transfer t;
  ibv_sge sge = t.source.sge(0, 8);
  sge.lkey ^= key_damage;
  t.link.run(aimed(request(opcode, sge), t.target.address(), t.target.mr->rkey ^ key_damage),
             IBV_WC_REM_ACCESS_ERR);
}

void fetches_with_a_bad_lkey_reach_the_peer() {
  atomic_with_a_bad_lkey_is_executed();
  for_opcodes({IBV_WR_RDMA_READ, IBV_WR_ATOMIC_FETCH_AND_ADD}, bad_rkey_is_found_before_a_bad_lkey);
}

void bad_lkey_in_a_receive() {
  Transfer t;
  ibv_sge sge = t.target.whole();
  sge.lkey ^= key_damage;
  post_receive(t.link.receiver.qp, sge);
  t.link.run(request(IBV_WR_SEND, t.source.whole()), IBV_WC_REM_OP_ERR);
  expect_completion(t.link.receiver.receives, 0, IBV_WC_LOC_PROT_ERR);
  t.target.expect_untouched();
}

void expect_access_error(Transfer& t, ibv_wr_opcode opcode, size_t offset, uint32_t rkey) {
  t.link.run(aimed(request(opcode, t.source.sge(0, 8)), t.target.address(offset), rkey),
             IBV_WC_REM_ACCESS_ERR);
  expect_state(t.link.sender.qp, IBV_QPS_ERR);
  expect_state(t.link.receiver.qp, IBV_QPS_ERR);
  t.target.expect_untouched();
}

void bad_rkey(ibv_wr_opcode opcode) {
  Transfer t;
  expect_access_error(t, opcode, 0, t.target.mr->rkey ^ key_damage);
}

void write_with_immediate_and_a_bad_rkey_fails_its_receive() {
  Transfer t;
  for (const uint64_t id : {1, 2}) post_receive(t.link.receiver.qp, ibv_sge{}, id);
  expect_access_error(t, IBV_WR_RDMA_WRITE_WITH_IMM, 0, t.target.mr->rkey ^ key_damage);
  expect_completion(t.link.receiver.receives, 1, IBV_WC_LOC_ACCESS_ERR);
  expect_completion(t.link.receiver.receives, 2, IBV_WC_WR_FLUSH_ERR);
}

void stale_rkey(ibv_wr_opcode opcode) {
  Transfer t;
  const uint32_t rkey = t.target.mr->rkey;
  t.target.mr.reset();
  expect_access_error(t, opcode, 0, rkey);
}

void past_the_region(ibv_wr_opcode opcode) {
  Transfer t;
  expect_access_error(t, opcode, 64, t.target.mr->rkey);
}

void region_without_the_right(ibv_wr_opcode opcode) {
  const int needed = opcode == IBV_WR_RDMA_WRITE  ? IBV_ACCESS_REMOTE_WRITE
                     : opcode == IBV_WR_RDMA_READ ? IBV_ACCESS_REMOTE_READ
                                                  : IBV_ACCESS_REMOTE_ATOMIC;
  Transfer t({}, all_access & ~needed);
  expect_access_error(t, opcode, 0, t.target.mr->rkey);
}

void access_error_raises_an_event() {
  Transfer t;
  expect_access_error(t, IBV_WR_RDMA_WRITE, 64, t.target.mr->rkey);
  t.device.expect_event(IBV_EVENT_QP_ACCESS_ERR, t.link.receiver.qp);
  t.device.expect_no_event();
}

void short_receive_fails_both_sides() {
  for (const size_t room : {63, 9000}) {
    const Device device;
    Link link(device);
    Region source(device.pd, room + 1);
    const Region target(device.pd, room + 1);
    source.fill();
    post_receive(link.receiver.qp, target.sge(0, room));
    link.run(request(IBV_WR_SEND, source.whole()), IBV_WC_REM_INV_REQ_ERR);
    expect_completion(link.receiver.receives, 0, IBV_WC_LOC_LEN_ERR);
    expect_eq(target.bytes[room], guard_byte, "the byte after the buffer");
  }
}

void expect_took(double started, double least, double most) {
  const double took = now() - started;
  if (took >= least && took <= most) return;
  fail("took " + std::to_string(took) + " s, expected " + std::to_string(least) + " to " +
       std::to_string(most));
}

constexpr double scheduling_slack = 0.5;

void silent_peer_exhausts_the_retries() {
  constexpr double timeout = 4.096e-6 * (1 << 14);
  constexpr int tries = 3;
  Transfer t({.timeout = 14, .retries = tries - 1});
  move_to(t.link.receiver.qp, IBV_QPS_RESET);
  const double started = now();
  t.link.run(aimed(request(IBV_WR_RDMA_WRITE, t.source.whole()), t.target), IBV_WC_RETRY_EXC_ERR);
  // The specification lets a timer take up to four times its nominal value.
  expect_took(started, (tries - 0.5) * timeout, 4 * tries * timeout + scheduling_slack);
  expect_state(t.link.sender.qp, IBV_QPS_ERR);
}

void missing_receive_exhausts_the_rnr_retries() {
  constexpr double delay = 0.04096;  // RNR timer 24
  for (const uint8_t retries : {uint8_t{0}, uint8_t{3}}) {
    Transfer t({.rnr_retries = retries, .rnr_timer = 24});
    const double started = now();
    t.link.run(request(IBV_WR_SEND, t.source.whole()), IBV_WC_RNR_RETRY_EXC_ERR);
    expect_took(started, (retries - 0.5) * delay, 4 * retries * delay + scheduling_slack);
    expect_state(t.link.receiver.qp, IBV_QPS_RTS);
  }
}

void endless_rnr_retries_outlast_a_late_receive() {
  Transfer t({.retries = 1, .rnr_timer = 10});
  t.link.send(request(IBV_WR_SEND, t.source.whole()));
  expect_no_completion(t.link.sender.sends);
  post_receive(t.link.receiver.qp, t.target.whole());
  expect_completion(t.link.sender.sends);
  expect_completion(t.link.receiver.receives);
  t.target.expect_only(0, t.source.bytes);
}

// The hole is the last page of the message, so that a long copy starts well and falls short.
void unmapped(ibv_wr_opcode opcode, bool local) {
  const Device device;
  Link link(device);
  Link bystander(device);
  const Pages pages(4 * page, Pages::anonymous, Pages::apart);
  const Region holed(device.pd, pages.bytes.first(3 * page));
  const Region intact(device.pd, 3 * page);
  const bool atomic = opcode == IBV_WR_ATOMIC_FETCH_AND_ADD;
  const size_t at = atomic ? 2 * page : 0;
  const size_t length = atomic ? 8 : 3 * page;
  const Region& near = local ? holed : intact;
  const Region& far = local ? intact : holed;
  if (opcode == IBV_WR_SEND) post_receive(link.receiver.qp, far.whole());
  must(munmap(&holed.bytes[2 * page], page), "munmap");
  link.run(aimed(request(opcode, near.sge(at, length)), far, at),
           local ? IBV_WC_LOC_PROT_ERR : IBV_WC_REM_OP_ERR);
  // Plugs the hole, or something else could be mapped there and go with `pages`.
  expect(mmap(&holed.bytes[2 * page], page, PROT_NONE,
              MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0) != MAP_FAILED,
         "the hole was reused");
  if (opcode == IBV_WR_SEND && !local) {
    expect_completion(link.receiver.receives, 0, IBV_WC_LOC_PROT_ERR);
  }
  bystander.expect_working();
}

void for_each_operation(void (*body)(ibv_wr_opcode)) {
  for_one_sided(body);
  for_opcodes({IBV_WR_SEND}, body);
}

}  // namespace

Cases error_cases() {
  const char* other_status = "rxe reports a bad lkey as a QP operation error";
  const char* pinned = "rxe pins registered pages, so the transfer succeeds";
  return {
      {"error_bad_lkey", [] { for_each_operation(bad_lkey); }, other_status},
      {"error_local_bounds", [] { for_each_operation(sge_past_its_region); }},
      {"error_fetch_lkey", fetches_with_a_bad_lkey_reach_the_peer},
      {"error_receive_lkey", bad_lkey_in_a_receive, other_status},
      {"error_bad_rkey", [] { for_one_sided(bad_rkey); }},
      {"error_immediate_rkey", write_with_immediate_and_a_bad_rkey_fails_its_receive,
       "rxe gives the receive a remote access error"},
      {"error_stale_rkey", [] { for_one_sided(stale_rkey); }},
      {"error_remote_bounds", [] { for_one_sided(past_the_region); }},
      {"error_remote_rights", [] { for_one_sided(region_without_the_right); }},
      {"error_access_event", access_error_raises_an_event, "rxe raises no event when a QP fails"},
      {"error_short_receive", short_receive_fails_both_sides,
       "rxe reports a short receive as an operation error"},
      {"error_retries", silent_peer_exhausts_the_retries},
      {"error_rnr_retries", missing_receive_exhausts_the_rnr_retries},
      {"error_rnr_recovery", endless_rnr_retries_outlast_a_late_receive},
      {"error_unmapped_local", [] { for_each_operation([](auto op) { unmapped(op, true); }); },
       pinned},
      {"error_unmapped_remote", [] { for_each_operation([](auto op) { unmapped(op, false); }); },
       pinned},
  };
}

}  // namespace check
