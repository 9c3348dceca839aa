// The bytes of every operation, on every transport and kind of memory.
#include <alloca.h>

#include <array>
#include <cstring>

#include "tests/verbs/check/link.hpp"

namespace check {
namespace {

// Whole pages, with room for the longest message after the first.
const size_t arena = ((75U << 10) / page + 2) * page;
// Odd, so that nothing is aligned and short messages cross a page.
const size_t source_at = page - 7;
const size_t target_at = page - 45;
const size_t word_at = page - 8;
constexpr uint32_t immediate = 0x01020304;

// These cases also run under packet loss, where a long timeout would only make them slow.
Setup brisk(ibv_qp_type type, uint64_t send_ops = 0) {
  return {.type = type, .send_ops = send_ops, .timeout = 12, .retries = 7};
}

void on_each_memory(const Device& device, const std::function<void(Region&, Region&)>& body) {
  const auto on = [&](const char* kind, Bytes memory) {
    Region source(device.pd, memory.first(arena));
    Region target(device.pd, memory.last(arena));
    within(kind, [&] { body(source, target); });
  };
  std::vector<uint8_t> heap(2 * arena);
  on("heap", heap);
  on("stack", {static_cast<uint8_t*>(alloca(2 * arena)), 2 * arena});
  on("mapped file", Pages(2 * arena, Pages::file).bytes);
}

std::vector<size_t> lengths(ibv_qp_type type, size_t mtu) {
  std::vector<size_t> all{0, 1, 2, 3, 4, 61, mtu - 1, mtu};
  if (type == IBV_QPT_UD) return all;
  for (size_t n : {mtu + 1, 2 * mtu - 1, 2 * mtu, 2 * mtu + 1, 3 * mtu, 5 * mtu + 3, 17 * mtu}) {
    all.push_back(n);
  }
  return all;
}

void expect_receive(Link& link, const ibv_send_wr& wr, size_t length, bool sent) {
  const ibv_wc wc = expect_completion(link.receiver.receives, wr.wr_id);
  const bool with_immediate =
      wr.opcode == IBV_WR_SEND_WITH_IMM || wr.opcode == IBV_WR_RDMA_WRITE_WITH_IMM;
  const bool with_invalidate = wr.opcode == IBV_WR_SEND_WITH_INV;
  expect_eq(wc.opcode, sent ? IBV_WC_RECV : IBV_WC_RECV_RDMA_WITH_IMM, "the receive's opcode");
  expect_eq(wc.byte_len, length, "byte_len");
  expect_eq(wc.qp_num, link.receiver.qp->qp_num, "the receive's qp_num");
  expect_eq((wc.wc_flags & IBV_WC_WITH_IMM) != 0, with_immediate, "IBV_WC_WITH_IMM");
  if (with_immediate) expect_eq(wc.imm_data, wr.imm_data, "imm_data");
  if (with_invalidate) expect_eq(wc.invalidated_rkey, wr.invalidate_rkey, "invalidated_rkey");
}

void move_by_send(Link& link, ibv_wr_opcode opcode, Region& source, Region& target, size_t length) {
  const size_t header = link.ah != nullptr ? grh_size : 0;
  const ibv_sge sge = source.sge(source_at, length);
  ibv_send_wr wr = request(opcode, sge, length);
  wr.imm_data = immediate;
  Mw window;
  if (opcode == IBV_WR_SEND_WITH_INV) {
    window = make_window(link.receiver.device, IBV_MW_TYPE_2);
    bind_window(link.receiver, window, target, 0, 8);
    wr.invalidate_rkey = window->rkey;
  }
  // Every other buffer is an exact fit; the rest have room that must stay untouched.
  post_receive(link.receiver.qp, target.sge(target_at - header, header + length + length % 2 * 99),
               length);
  expect_eq(link.run(wr).opcode, IBV_WC_SEND, "the Send's opcode");
  expect_receive(link, wr, header + length, true);
  std::memset(&target.bytes[target_at - header], guard_byte, header);
}

void move_by_write(Link& link, ibv_wr_opcode opcode, Region& source, Region& target,
                   size_t length) {
  const ibv_sge sge = source.sge(source_at, length);
  ibv_send_wr wr = aimed(request(opcode, sge, length), target, target_at);
  wr.imm_data = immediate;
  if (opcode == IBV_WR_RDMA_WRITE_WITH_IMM) post_receive(link.receiver.qp, ibv_sge{}, length);
  expect_eq(link.run(wr).opcode, IBV_WC_RDMA_WRITE, "the Write's opcode");
  if (opcode == IBV_WR_RDMA_WRITE_WITH_IMM) {
    expect_receive(link, wr, length, false);
  } else if (link.sender.setup.type == IBV_QPT_UC) {
    link.expect_working();  // UC completes on sending: only a later message shows arrival
  }
}

void move_by_read(Link& link, ibv_wr_opcode opcode, Region& source, Region& target, size_t length) {
  const ibv_wc wc =
      link.run(aimed(request(opcode, target.sge(target_at, length)), source, source_at));
  expect_eq(wc.opcode, IBV_WC_RDMA_READ, "the Read's opcode");
  expect_eq(wc.byte_len, length, "byte_len");
}

using Mover = void (*)(Link&, ibv_wr_opcode, Region&, Region&, size_t);

std::function<void()> at_each_length(ibv_qp_type type, ibv_wr_opcode opcode, Mover move) {
  return [=] {
    const Device device;
    Link link(device, brisk(type));
    on_each_memory(device, [&](Region& source, Region& target) {
      for (const size_t length : lengths(type, device.mtu())) {
        within(std::to_string(length) + " bytes", [&] {
          source.fill(length);
          target.clear();
          move(link, opcode, source, target, length);
          target.expect_only(target_at, source.part(source_at, length));
        });
      }
    });
    expect_no_completion(link.receiver.receives);
  };
}

struct AtomicStep {
  uint64_t compare_add, swap, after;
};

void run_atomics(ibv_wr_opcode opcode, ibv_wc_opcode completed, uint64_t start,
                 const std::vector<AtomicStep>& steps) {
  const Device device;
  Link link(device, brisk(IBV_QPT_RC));
  const auto bytes_of = [](uint64_t& word) { return Bytes(reinterpret_cast<uint8_t*>(&word), 8); };
  on_each_memory(device, [&](Region& result, Region& target) {
    uint64_t value = start;
    target.set_word(word_at, value);
    for (const AtomicStep& step : steps) {
      const ibv_sge sge = result.sge(word_at, 8);
      ibv_send_wr wr = aimed(request(opcode, sge), target, word_at);
      wr.wr.atomic.compare_add = step.compare_add;
      wr.wr.atomic.swap = step.swap;
      expect_eq(link.run(wr).opcode, completed, "the atomic's opcode");
      within("the old value", [&] { result.expect_only(word_at, bytes_of(value)); });
      value = step.after;
      within("the new value", [&] { target.expect_only(word_at, bytes_of(value)); });
    }
  });
}

void fetch_add_carries_and_wraps() {
  run_atomics(
      IBV_WR_ATOMIC_FETCH_AND_ADD, IBV_WC_FETCH_ADD, 0xffffffff,
      {{1, 0, 0x100000000}, {0, 0, 0x100000000}, {~0ULL, 0, 0xffffffff}, {2, 9, 0x100000001}});
}

void compare_swap_swaps_only_on_a_match() {
  constexpr uint64_t wide = 0x0102030405060708;
  run_atomics(IBV_WR_ATOMIC_CMP_AND_SWP, IBV_WC_COMP_SWAP, 5,
              {{5, wide, wide}, {5, 6, wide}, {wide & 0xffffffff, 6, wide}, {wide, 0, 0}});
}

void atomic_write_stores_eight_bytes() {
  const Device device;
  Link link(device, brisk(IBV_QPT_RC, IBV_QP_EX_WITH_ATOMIC_WRITE));
  on_each_memory(device, [&](Region& source, Region& target) {
    source.fill();
    ibv_qp_ex* qp = ibv_qp_to_qp_ex(link.sender.qp);
    ibv_wr_start(qp);
    qp->wr_id = 3;
    qp->wr_flags = IBV_SEND_SIGNALED;
    ibv_wr_atomic_write(qp, target.mr->rkey, target.address(word_at), source.bytes.data());
    must(ibv_wr_complete(qp), "ibv_wr_complete");
    expect_eq(expect_completion(link.sender.sends, 3).opcode, IBV_WC_ATOMIC_WRITE, "the opcode");
    target.expect_only(word_at, source.part(0, 8));
  });
}

// With many requests in flight, a retransmission starts in the middle of the mix.
void pipeline_runs_in_order_and_once() {
  constexpr size_t rounds = 32;
  const Device device;
  Setup setup = brisk(IBV_QPT_RC);
  setup.depth = 4 * rounds;
  Link link(device, setup);
  const size_t length = 3 * device.mtu() + 5;
  Region source(device.pd, rounds * length);
  const Region written(device.pd, rounds * length);
  const Region read(device.pd, rounds * length);
  const Region received(device.pd, rounds * length);
  Region counts(device.pd, 8 * (rounds + 1));
  source.fill();
  counts.set_word(8 * rounds, 0);
  for (size_t i = 0; i < rounds; ++i) {
    const size_t at = i * length;
    post_receive(link.receiver.qp, received.sge(at, length), i);
    link.send(aimed(request(IBV_WR_RDMA_WRITE, source.sge(at, length), 4 * i), written, at));
    link.send(aimed(request(IBV_WR_RDMA_READ, read.sge(at, length), 4 * i + 1), written, at));
    const ibv_sge old = counts.sge(8 * i, 8);
    ibv_send_wr add =
        aimed(request(IBV_WR_ATOMIC_FETCH_AND_ADD, old, 4 * i + 2), counts, 8 * rounds);
    add.wr.atomic.compare_add = 1;
    link.send(add);
    link.send(request(IBV_WR_SEND, source.sge(at, length), 4 * i + 3));
  }
  for (size_t id = 0; id < 4 * rounds; ++id) expect_completion(link.sender.sends, id);
  for (size_t i = 0; i < rounds; ++i) expect_completion(link.receiver.receives, i);
  for (size_t i = 0; i <= rounds; ++i) expect_eq(counts.word(8 * i), i, "the counter");
  within("Write", [&] { expect_bytes(written.bytes, source.bytes); });
  within("Read", [&] { expect_bytes(read.bytes, source.bytes); });
  within("Send", [&] { expect_bytes(received.bytes, source.bytes); });
  expect_no_completion(link.sender.sends);
}

void one_long_message(ibv_wr_opcode opcode, size_t length, const Setup& setup) {
  constexpr double seconds = 240;
  const Device device;
  expect_at_least(device.port.max_msg_sz, length, "max_msg_sz");
  Link link(device, setup);
  const Pages from(length);
  const Pages to(length + 2 * page);
  Region source(device.pd, from.bytes);
  const Region target(device.pd, to.bytes);
  source.fill();
  if (opcode == IBV_WR_SEND) post_receive(link.receiver.qp, target.sge(target_at, length));
  if (opcode == IBV_WR_RDMA_READ) {
    link.send(aimed(request(opcode, target.sge(target_at, length)), source));
  } else {
    link.send(aimed(request(opcode, source.whole()), target, target_at));
  }
  expect_completion(link.sender.sends, 0, IBV_WC_SUCCESS, seconds);
  if (opcode == IBV_WR_SEND) {
    expect_eq(expect_completion(link.receiver.receives).byte_len, length, "byte_len");
  }
  target.expect_only(target_at, source.bytes);
}

void each_operation_at_a_mebibyte() {
  for (const auto opcode : {IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ, IBV_WR_SEND}) {
    one_long_message(opcode, (1 << 20) + 1, brisk(IBV_QPT_RC));
  }
}

Case gibibyte(const char* name, ibv_wr_opcode opcode) {
  return {name, [=] { one_long_message(opcode, size_t{1} << 30, {}); },
          "rxe's messages end at 8 MiB"};
}

}  // namespace

Cases bytes_cases() {
  constexpr auto rc = IBV_QPT_RC, uc = IBV_QPT_UC, ud = IBV_QPT_UD;
  return {
      {"rc_bytes_send", at_each_length(rc, IBV_WR_SEND, move_by_send)},
      {"rc_bytes_send_imm", at_each_length(rc, IBV_WR_SEND_WITH_IMM, move_by_send)},
      {"rc_bytes_send_inv", at_each_length(rc, IBV_WR_SEND_WITH_INV, move_by_send)},
      {"rc_bytes_write", at_each_length(rc, IBV_WR_RDMA_WRITE, move_by_write)},
      {"rc_bytes_write_imm", at_each_length(rc, IBV_WR_RDMA_WRITE_WITH_IMM, move_by_write)},
      {"rc_bytes_read", at_each_length(rc, IBV_WR_RDMA_READ, move_by_read)},
      {"rc_bytes_fetch_add", fetch_add_carries_and_wraps},
      {"rc_bytes_compare_swap", compare_swap_swaps_only_on_a_match},
      {"rc_bytes_atomic_write", atomic_write_stores_eight_bytes, "rxe has no Atomic Write"},
      {"rc_bytes_pipeline", pipeline_runs_in_order_and_once},
      {"rc_bytes_mebibyte", each_operation_at_a_mebibyte},
      {"uc_bytes_send", at_each_length(uc, IBV_WR_SEND, move_by_send)},
      {"uc_bytes_send_imm", at_each_length(uc, IBV_WR_SEND_WITH_IMM, move_by_send)},
      {"uc_bytes_write", at_each_length(uc, IBV_WR_RDMA_WRITE, move_by_write)},
      {"uc_bytes_write_imm", at_each_length(uc, IBV_WR_RDMA_WRITE_WITH_IMM, move_by_write)},
      {"ud_bytes_send", at_each_length(ud, IBV_WR_SEND, move_by_send)},
      {"ud_bytes_send_imm", at_each_length(ud, IBV_WR_SEND_WITH_IMM, move_by_send)},
      gibibyte("gib_write", IBV_WR_RDMA_WRITE),
      gibibyte("gib_read", IBV_WR_RDMA_READ),
      gibibyte("gib_send", IBV_WR_SEND),
  };
}

}  // namespace check
