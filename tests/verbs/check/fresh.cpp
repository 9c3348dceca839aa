// Programs for Valgrind to judge: they look at bytes that only the device has written.
#include "tests/verbs/check/link.hpp"

namespace check {
namespace {

constexpr size_t fresh_bytes = 20'000;

struct Fresh {
  explicit Fresh(const Device& device, int access = all_access)
      : mr(ibv_reg_mr(device.pd, bytes.get(), fresh_bytes, access), "ibv_reg_mr") {}

  uint64_t address() const { return reinterpret_cast<uint64_t>(bytes.get()); }
  ibv_sge sge(uint32_t length = fresh_bytes) const { return {address(), length, mr->lkey}; }
  Bytes first(size_t length = fresh_bytes) const { return {bytes.get(), length}; }

  std::unique_ptr<uint8_t[]> bytes = std::make_unique_for_overwrite<uint8_t[]>(fresh_bytes);
  Mr mr;
};

void look_at_all_that_landed() {
  const Device device;
  Region source(device.pd, fresh_bytes);
  source.fill();
  Link link(device);
  const Fresh received(device), written(device), read(device), fetched(device),
      paged(device, all_access | IBV_ACCESS_ON_DEMAND);
  for (const Fresh* into : {&received, &paged}) {
    post_receive(link.receiver.qp, into->sge());
    link.run(request(IBV_WR_SEND, source.whole()));
    expect_completion(link.receiver.receives);
    expect_bytes(into->first(), source.bytes);
  }
  post_receive(link.receiver.qp, ibv_sge{});
  link.run(aimed(request(IBV_WR_RDMA_WRITE_WITH_IMM, source.whole()), written.address(),
                 written.mr->rkey));
  expect_completion(link.receiver.receives);
  expect_bytes(written.first(), source.bytes);
  link.run(aimed(request(IBV_WR_RDMA_READ, read.sge()), source));
  expect_bytes(read.first(), source.bytes);
  link.run(aimed(request(IBV_WR_ATOMIC_FETCH_AND_ADD, fetched.sge(8)), source));
  expect_bytes(fetched.first(8), source.part(0, 8));
}

// More pieces land between two polls than the device keeps apart.
void look_after_many_writes() {
  constexpr size_t count = 2000, step = fresh_bytes / count;
  const Device device;
  Region source(device.pd, 1);
  const Fresh target(device);
  Link link(device, {.depth = count});
  const ibv_sge sge = source.whole();
  for (size_t i = 0; i < count; ++i) {
    ibv_send_wr wr =
        aimed(request(IBV_WR_RDMA_WRITE, sge), target.address() + i * step, target.mr->rkey);
    if (i + 1 != count) wr.send_flags = 0;
    link.send(wr);
  }
  expect_completion(link.sender.sends);
  for (size_t i = 0; i < count; ++i)
    expect_eq(target.bytes[i * step], guard_byte, "a written byte");
}

void look_past_what_landed() {
  const Device device;
  const Region source(device.pd, 100);
  const Fresh received(device);
  Link link(device);
  post_receive(link.receiver.qp, received.sge());
  link.run(request(IBV_WR_SEND, source.whole()));
  expect_completion(link.receiver.receives);
  if (received.bytes[100] == 'x') say("the byte after the message is an x");
}

}  // namespace

Cases fresh_cases() {
  return {{"fresh_received", look_at_all_that_landed},
          {"fresh_many_writes", look_after_many_writes},
          {"fresh_past_the_message", look_past_what_landed}};
}

}  // namespace check
