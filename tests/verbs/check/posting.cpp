// The ways to post: scatter-gather, inline data, flags, ibv_wr_* and iova.
#include <algorithm>
#include <numeric>

#include "tests/verbs/check/link.hpp"

namespace check {
namespace {

// 32 pieces of uneven lengths, with gaps between them, in falling order of address.
struct Scattered {
  static constexpr size_t count = 32, stride = 700;

  Scattered(const Device& device, bool growing) : region(device.pd, count * stride) {
    for (size_t i = 0; i < count; ++i) {
      sges.push_back(region.sge((count - 1 - i) * stride, 1 + 21 * (growing ? i : count - 1 - i)));
    }
  }
  Bytes piece(const ibv_sge& sge) const {
    return region.part(sge.addr - region.address(), sge.length);
  }
  std::vector<uint8_t> gathered() const {
    std::vector<uint8_t> all;
    for (const ibv_sge& sge : sges) {
      for (const uint8_t byte : piece(sge)) all.push_back(byte);
    }
    return all;
  }
  // Clears the pieces on the way, which leaves only the gaps to check.
  void expect_only(Bytes content) {
    auto all = gathered();
    expect_bytes(all, content);
    for (const ibv_sge& sge : sges) std::ranges::fill(piece(sge), guard_byte);
    region.expect_untouched();
  }
  ibv_send_wr as(ibv_wr_opcode opcode) const {
    ibv_send_wr wr = request(opcode, sges[0]);
    wr.num_sge = count;
    return wr;
  }

  Region region;
  std::vector<ibv_sge> sges;
};

void thirty_two_sges_gather_and_scatter() {
  const Device device;
  Link link(device, {.sges = Scattered::count});
  Scattered source(device, true);
  Scattered target(device, false);
  source.region.fill();
  auto content = source.gathered();
  const Region flat(device.pd, content.size() + 20);

  link.run(aimed(source.as(IBV_WR_RDMA_WRITE), flat, 10));
  within("Write", [&] { flat.expect_only(10, content); });
  link.run(aimed(target.as(IBV_WR_RDMA_READ), flat, 10));
  within("Read", [&] { target.expect_only(content); });
  post_receive(link.receiver.qp, target.sges);
  link.run(source.as(IBV_WR_SEND));
  expect_eq(expect_completion(link.receiver.receives).byte_len, content.size(), "byte_len");
  within("Send", [&] { target.expect_only(content); });
}

void inline_data_is_copied_when_posted() {
  const Device device;
  Link link(device, {.inline_size = 256});
  Region source(device.pd, 256);
  Region target(device.pd, 300);
  for (const auto opcode : {IBV_WR_SEND, IBV_WR_RDMA_WRITE}) {
    for (const size_t length : {1, 17, 255, 256}) {
      source.fill(length);
      target.clear();
      std::vector<uint8_t> unregistered(source.bytes.data(), source.bytes.data() + length);
      const ibv_sge sge{reinterpret_cast<uintptr_t>(unregistered.data()),
                        static_cast<uint32_t>(length), 0};
      ibv_send_wr wr = aimed(request(opcode, sge), target, 9);
      wr.send_flags |= IBV_SEND_INLINE;
      link.send(wr);
      std::ranges::fill(unregistered, 0);
      // The receive comes late, so that the Send is repeated after its source has changed.
      if (opcode == IBV_WR_SEND) post_receive(link.receiver.qp, target.sge(9, length));
      expect_completion(link.sender.sends);
      if (opcode == IBV_WR_SEND) expect_completion(link.receiver.receives);
      target.expect_only(9, source.part(0, length));
    }
  }
}

void fenced_write_carries_what_the_read_fetched() {
  const Device device;
  Link link(device);
  for (const size_t length : {size_t{8}, 40 * device.mtu()}) {
    Region source(device.pd, length);
    const Region middle(device.pd, length);
    const Region target(device.pd, length);
    source.fill();
    const ibv_sge sge = middle.whole();
    ibv_send_wr read = aimed(request(IBV_WR_RDMA_READ, sge, 1), source);
    ibv_send_wr write = aimed(request(IBV_WR_RDMA_WRITE, sge, 2), target);
    write.send_flags |= IBV_SEND_FENCE;
    read.next = &write;
    link.run(read);
    expect_completion(link.sender.sends, 2);
    target.expect_only(0, source.bytes);
  }
}

void only_signalled_requests_complete(bool signal_all) {
  constexpr size_t batch = 8, total = 25 * batch;
  const Device device;
  Link link(device, {.depth = batch, .signal_all = signal_all});
  Region source(device.pd, total);
  const Region target(device.pd, total);
  source.fill();
  for (size_t id = 0; id < total; ++id) {
    const ibv_sge sge = source.sge(id, 1);
    ibv_send_wr wr = aimed(request(IBV_WR_RDMA_WRITE, sge, id), target, id);
    if (id % batch != batch - 1) wr.send_flags = 0;
    link.send(wr);
    if (signal_all || wr.send_flags != 0) expect_completion(link.sender.sends, id);
  }
  expect_no_completion(link.sender.sends);
  target.expect_only(0, source.bytes);
}

void wr_api_posts_a_batch() {
  const Device device;
  Link link(device,
            {.inline_size = 64,
             .send_ops = IBV_QP_EX_WITH_RDMA_WRITE | IBV_QP_EX_WITH_RDMA_READ |
                         IBV_QP_EX_WITH_SEND_WITH_IMM | IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD});
  constexpr uint32_t length = 5000;
  Region source(device.pd, length);
  const Region written(device.pd, length);
  const Region read(device.pd, length);
  const Region received(device.pd, 100);
  Region words(device.pd, 16);
  source.fill();
  words.set_word(0, 40);
  post_receive(link.receiver.qp, received.whole());

  ibv_qp_ex* qp = ibv_qp_to_qp_ex(link.sender.qp);
  ibv_wr_start(qp);
  qp->wr_id = 99;
  qp->wr_flags = IBV_SEND_SIGNALED;
  ibv_wr_rdma_write(qp, written.mr->rkey, written.address());
  ibv_wr_abort(qp);

  ibv_wr_start(qp);
  qp->wr_id = 0;
  ibv_wr_rdma_write(qp, written.mr->rkey, written.address());
  ibv_wr_set_sge(qp, source.mr->lkey, source.address(), length);
  qp->wr_id = 1;
  ibv_wr_rdma_read(qp, written.mr->rkey, written.address());
  ibv_wr_set_sge(qp, read.mr->lkey, read.address(), length);
  qp->wr_id = 2;
  ibv_wr_atomic_fetch_add(qp, words.mr->rkey, words.address(), 2);
  ibv_wr_set_sge(qp, words.mr->lkey, words.address(8), 8);
  qp->wr_id = 3;
  qp->wr_flags |= IBV_SEND_INLINE;
  ibv_wr_send_imm(qp, 1234);
  ibv_wr_set_inline_data(qp, source.bytes.data(), 64);
  must(ibv_wr_complete(qp), "ibv_wr_complete");

  for (uint64_t id = 0; id < 4; ++id) expect_completion(link.sender.sends, id);
  expect_eq(expect_completion(link.receiver.receives).imm_data, 1234, "imm_data");
  read.expect_only(0, source.bytes);
  received.expect_only(0, source.part(0, 64));
  expect_eq(words.word(0), 42, "the sum");
  expect_eq(words.word(8), 40, "the old value");
}

void wr_api_gathers_a_list() {
  const Device device;
  Link link(device, {.sges = Scattered::count, .send_ops = IBV_QP_EX_WITH_RDMA_WRITE});
  Scattered source(device, true);
  source.region.fill();
  auto content = source.gathered();
  const Region target(device.pd, content.size() + 20);
  ibv_qp_ex* qp = ibv_qp_to_qp_ex(link.sender.qp);
  ibv_wr_start(qp);
  qp->wr_id = 0;
  qp->wr_flags = IBV_SEND_SIGNALED;
  ibv_wr_rdma_write(qp, target.mr->rkey, target.address(10));
  ibv_wr_set_sge_list(qp, source.sges.size(), source.sges.data());
  must(ibv_wr_complete(qp), "ibv_wr_complete");
  expect_completion(link.sender.sends);
  target.expect_only(10, content);
}

// A QP that takes ibv_wr_*, with a source and a target.
struct Inlining {
  Inlining() { source.fill(); }

  // Posts one Write or Send whose data `set` gives. Returns what ibv_wr_complete does.
  int post(ibv_wr_opcode opcode, unsigned flags, const std::function<void()>& set) {
    target.clear();
    ibv_wr_start(qp);
    qp->wr_id = 0;
    qp->wr_flags = IBV_SEND_SIGNALED | flags;
    if (opcode == IBV_WR_SEND) {
      ibv_wr_send(qp);
    } else {
      ibv_wr_rdma_write(qp, target.mr->rkey, target.address());
    }
    set();
    const unsigned flags_after = qp->wr_flags;
    const int error = ibv_wr_complete(qp);
    expect_eq(flags_after, IBV_SEND_SIGNALED | flags, "wr_flags");
    return error;
  }

  // The setter alone says whether data is inline, whatever wr_flags has.
  void expect_arrival(size_t length, const std::function<void()>& set) {
    for (const auto opcode : {IBV_WR_SEND, IBV_WR_RDMA_WRITE}) {
      for (const unsigned flags : {0U, unsigned{IBV_SEND_INLINE}}) {
        if (opcode == IBV_WR_SEND) post_receive(link.receiver.qp, target.whole());
        must(post(opcode, flags, set), "ibv_wr_complete");
        expect_completion(link.sender.sends);
        if (opcode == IBV_WR_SEND)
          expect_eq(expect_completion(link.receiver.receives).byte_len, length, "byte_len");
        target.expect_only(0, source.part(0, length));
      }
    }
  }

  // Sets the source's first bytes as a list, from pieces that are apart and not registered.
  void set_list(const std::vector<size_t>& lengths) {
    std::vector<std::vector<uint8_t>> pieces;
    std::vector<ibv_data_buf> buffers;
    const uint8_t* next = source.bytes.data();
    for (const size_t length : lengths) {
      buffers.push_back({pieces.emplace_back(next, next + length).data(), length});
      next += length;
    }
    ibv_wr_set_inline_data_list(qp, buffers.size(), buffers.data());
  }

  Device device;
  Link link{
      device,
      {.sges = 2, .inline_size = 256, .send_ops = IBV_QP_EX_WITH_RDMA_WRITE | IBV_QP_EX_WITH_SEND}};
  ibv_qp_ex* qp = ibv_qp_to_qp_ex(link.sender.qp);
  Region source{device.pd, 1000};
  Region target{device.pd, 1000};
};

void inline_list_arrives_in_one_piece() {
  Inlining i;
  for (const std::vector<size_t>& lengths :
       {std::vector<size_t>{6, 5}, {1}, {0, 3, 0, 100}, {255, 1}, {}, std::vector<size_t>(64, 4)}) {
    i.expect_arrival(std::reduce(lengths.begin(), lengths.end()), [&] { i.set_list(lengths); });
  }
}

void inline_list_above_the_limit_fails_the_batch() {
  Inlining i;
  for (const std::vector<size_t>& lengths : {std::vector<size_t>{256, 1}, {200, 200, 200, 200}}) {
    expect(i.post(IBV_WR_RDMA_WRITE, IBV_SEND_INLINE, [&] { i.set_list(lengths); }) != 0,
           "a list above max_inline_data was posted");
  }
  expect_no_completion(i.link.sender.sends);
  i.target.expect_untouched();
  i.expect_arrival(3, [&] { i.set_list({1, 2}); });
}

void setter_decides_what_is_inline() {
  Inlining i;
  const ibv_sge sges[] = {i.source.sge(0, 30), i.source.sge(30, 970)};
  i.expect_arrival(40, [&] { ibv_wr_set_inline_data(i.qp, i.source.bytes.data(), 40); });
  i.expect_arrival(30, [&] { ibv_wr_set_sge(i.qp, sges[0].lkey, sges[0].addr, sges[0].length); });
  i.expect_arrival(1000, [&] { ibv_wr_set_sge_list(i.qp, 2, sges); });
}

void iova_replaces_the_address() {
  const Device device;
  const Pages pages(4 * page);
  Region source(device.pd, pages.bytes.first(2 * page));
  Region target(device.pd, pages.bytes.last(2 * page));
  source.fill();
  for (const uint64_t iova : {0ULL, 0x7700000000ULL}) {
    Link link(device);
    const auto alias = [&](const Region& region) {
      return Mr(ibv_reg_mr_iova(device.pd, region.bytes.data(), 2 * page, iova, all_access),
                "ibv_reg_mr_iova");
    };
    const Mr from = alias(source);
    const Mr to = alias(target);
    const ibv_sge sge{iova + 5, 5000, from->lkey};
    target.clear();
    link.run(aimed(request(IBV_WR_RDMA_WRITE, sge), iova + 100, to->rkey));
    link.run(aimed(request(IBV_WR_RDMA_WRITE, sge), target.address(), to->rkey),
             IBV_WC_REM_ACCESS_ERR);
    target.expect_only(100, source.part(5, 5000));
  }
}

}  // namespace

Cases posting_cases() {
  return {
      {"post_scatter_gather", thirty_two_sges_gather_and_scatter},
      {"post_inline", inline_data_is_copied_when_posted},
      {"post_fence", fenced_write_carries_what_the_read_fetched},
      {"post_selective_signalling", [] { only_signalled_requests_complete(false); }},
      {"post_signal_all", [] { only_signalled_requests_complete(true); }},
      {"post_wr_batch", wr_api_posts_a_batch},
      {"post_wr_sge_list", wr_api_gathers_a_list,
       "rxe trusts the wrong length that the provider gives a list"},
      {"post_wr_inline_list", inline_list_arrives_in_one_piece,
       "the provider loses the length of an inline list"},
      {"post_wr_inline_list_too_long", inline_list_above_the_limit_fails_the_batch,
       "the provider loses the length of an inline list"},
      {"post_wr_inline_by_setter", setter_decides_what_is_inline,
       "rxe goes by IBV_SEND_INLINE in wr_flags"},
      {"post_iova", iova_replaces_the_address},
  };
}

}  // namespace check
