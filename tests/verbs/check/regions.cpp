// Regions that are registered again, the null region, and device memory.
#include <algorithm>
#include <array>
#include <optional>

#include "tests/verbs/check/link.hpp"

namespace check {
namespace {

void reregister(ibv_mr* mr, int flags, ibv_pd* pd, Bytes bytes, int access) {
  expect_eq(ibv_rereg_mr(mr, flags, pd, bytes.data(), bytes.size(), access), 0,
            "ibv_rereg_mr's result");
}

void rereg_changes_each_part() {
  constexpr size_t length = 3 * 4096;
  const Device device;
  const Pd other(ibv_alloc_pd(device.context), "ibv_alloc_pd");
  Region source(device.pd, length);
  source.fill();
  std::optional<Pages> old_pages(length);
  const Pages new_pages(length);
  const Region region(device.pd, old_pages->bytes, IBV_ACCESS_LOCAL_WRITE);
  const auto write = [&](Bytes to, ibv_wc_status status) {
    Link(device).run(aimed(request(IBV_WR_RDMA_WRITE, source.whole()),
                           reinterpret_cast<uint64_t>(to.data()), region.mr->rkey),
                     status);
    if (status == IBV_WC_SUCCESS) expect_bytes(to, source.bytes);
  };
  write(region.bytes, IBV_WC_REM_ACCESS_ERR);
  reregister(region.mr, IBV_REREG_MR_CHANGE_ACCESS, nullptr, {}, all_access);
  write(region.bytes, IBV_WC_SUCCESS);

  reregister(region.mr, IBV_REREG_MR_CHANGE_PD, other, {}, 0);
  write(region.bytes, IBV_WC_REM_ACCESS_ERR);
  expect_errno(ibv_dealloc_pd(other), EBUSY, "freeing the region's new PD");

  reregister(region.mr, IBV_REREG_MR_CHANGE_PD | IBV_REREG_MR_CHANGE_TRANSLATION, device.pd,
             new_pages.bytes, 0);
  write(region.bytes, IBV_WC_REM_ACCESS_ERR);
  old_pages.reset();
  write(new_pages.bytes, IBV_WC_SUCCESS);

  // The new pages count as pinned, until the region is put on demand.
  must(madvise(new_pages.bytes.data(), length, MADV_DONTNEED), "madvise");
  write(new_pages.bytes, IBV_WC_REM_OP_ERR);
  reregister(region.mr, IBV_REREG_MR_CHANGE_ACCESS, nullptr, {}, all_access | IBV_ACCESS_ON_DEMAND);
  write(new_pages.bytes, IBV_WC_SUCCESS);
}

void only_new_pages_reset_the_iova() {
  constexpr uint64_t iova = 0x7000'0000;
  const Device device;
  Region source(device.pd, page);
  source.fill();
  const Pages pages(page);
  const Mr mr(ibv_reg_mr_iova2(device.pd, pages.bytes.data(), page, iova, all_access),
              "ibv_reg_mr");
  const auto write = [&](uint64_t address, ibv_wc_status status) {
    Link(device).run(aimed(request(IBV_WR_RDMA_WRITE, source.whole()), address, mr->rkey), status);
  };
  reregister(mr, IBV_REREG_MR_CHANGE_ACCESS, nullptr, {}, all_access | IBV_ACCESS_ON_DEMAND);
  write(iova, IBV_WC_SUCCESS);
  reregister(mr, IBV_REREG_MR_CHANGE_TRANSLATION, nullptr, pages.bytes, 0);
  write(iova, IBV_WC_REM_ACCESS_ERR);
  write(reinterpret_cast<uint64_t>(pages.bytes.data()), IBV_WC_SUCCESS);
}

void refused_rereg_changes_nothing() {
  const Device device;
  Region source(device.pd, 64);
  source.fill();
  const Region region(device.pd, 64);
  Link link(device);
  const auto expect_refused = [&](int access, int error) {
    expect(ibv_rereg_mr(region.mr, IBV_REREG_MR_CHANGE_ACCESS, nullptr, nullptr, 0, access) ==
               IBV_REREG_MR_ERR_CMD,
           "ibv_rereg_mr was not refused");
    expect_eq(errno, error, "its errno");
  };
  expect_refused(IBV_ACCESS_REMOTE_WRITE, EINVAL);
  const Mw window = make_window(device, IBV_MW_TYPE_1);
  bind_window(link.receiver, window, region, 0, 8);
  expect_refused(IBV_ACCESS_LOCAL_WRITE, EBUSY);
  link.run(aimed(request(IBV_WR_RDMA_WRITE, source.whole()), region));
  region.expect_only(0, source.bytes);
}

void null_region_discards_and_gives_zeros() {
  constexpr uint32_t length = 10'000;
  const Device device;
  const Mr null(ibv_alloc_null_mr(device.pd), "ibv_alloc_null_mr");
  Region source(device.pd, 2 * length);
  source.fill();
  const Region target(device.pd, 2 * length);
  Link link(device, {.sges = 2});
  // The null SGE has the address of real memory, which must stay as it is.
  std::array parts{ibv_sge{target.address(), length, null->lkey}, target.sge(length, length)};
  post_receive(link.receiver.qp, parts);
  link.run(request(IBV_WR_SEND, source.whole()));
  expect_eq(expect_completion(link.receiver.receives).byte_len, 2 * length, "byte_len");
  target.expect_only(length, source.part(length, length));

  link.run(aimed(request(IBV_WR_RDMA_WRITE, {source.address(), 2 * length, null->lkey}), target));
  expect_eq(std::ranges::count(target.bytes, 0), 2 * length, "the zeros that were sent");
  link.run(aimed(request(IBV_WR_RDMA_WRITE, source.whole()), 0, null->rkey), IBV_WC_REM_ACCESS_ERR);
}

int free_device_memory(ibv_dm* dm) { return ibv_free_dm(dm); }
using Dm = Owned<ibv_dm, free_device_memory>;

ibv_dm* allocate(const Device& device, size_t length) {
  ibv_alloc_dm_attr attr{.length = length};
  return ibv_alloc_dm(device.context, &attr);
}

void device_memory_takes_every_operation() {
  constexpr uint32_t offset = 64, length = 9000;
  const Device device;
  const Dm dm(allocate(device, offset + length), "ibv_alloc_dm");
  const Mr mr(ibv_reg_dm_mr(device.pd, dm, offset, length, all_access | IBV_ACCESS_ZERO_BASED),
              "ibv_reg_dm_mr");
  Region host(device.pd, length), seen(device.pd, length);
  const auto expect_in_dm = [&] {
    must(ibv_memcpy_from_dm(seen.bytes.data(), dm, offset, length), "ibv_memcpy_from_dm");
    expect_bytes(seen.bytes, host.bytes);
  };
  Link link(device);
  host.fill(1);
  link.run(aimed(request(IBV_WR_RDMA_WRITE, host.whole()), 0, mr->rkey));
  expect_in_dm();

  host.fill(2);
  post_receive(link.receiver.qp, {0, length, mr->lkey});
  link.run(request(IBV_WR_SEND, host.whole()));
  expect_completion(link.receiver.receives);
  expect_in_dm();

  host.fill(3);
  must(ibv_memcpy_to_dm(dm, offset, host.bytes.data(), length), "ibv_memcpy_to_dm");
  link.run(aimed(request(IBV_WR_RDMA_READ, seen.whole()), 0, mr->rkey));
  expect_bytes(seen.bytes, host.bytes);

  const ibv_sge result = seen.sge(0, 8);
  ibv_send_wr add = aimed(request(IBV_WR_ATOMIC_FETCH_AND_ADD, result), 16, mr->rkey);
  add.wr.atomic.compare_add = 5;
  link.run(add);
  expect_eq(seen.word(0), host.word(16), "what the add fetched");
  host.set_word(16, host.word(16) + 5);
  expect_in_dm();
  link.run(aimed(request(IBV_WR_RDMA_WRITE, host.whole()), 4, mr->rkey), IBV_WC_REM_ACCESS_ERR);
}

void device_memory_has_its_limits() {
  const Device device;
  ibv_device_attr_ex limits{};
  must(ibv_query_device_ex(device.context, nullptr, &limits), "ibv_query_device_ex");
  expect_errno(error_of(allocate(device, limits.max_dm_size + 1)), EINVAL, "more than max_dm_size");
  Dm all(allocate(device, limits.max_dm_size), "all of max_dm_size");
  expect_errno(error_of(allocate(device, 4)), ENOMEM, "more when all is taken");
  all.reset();
  const Dm dm(allocate(device, 64), "ibv_alloc_dm");
  expect_errno(error_of(ibv_reg_dm_mr(device.pd, dm, 0, 64, all_access)), EINVAL,
               "a region that is not zero-based");
  expect_errno(error_of(ibv_reg_dm_mr(device.pd, dm, 4, 64, IBV_ACCESS_ZERO_BASED)), EFAULT,
               "a region past the end");
  const Mr mr(ibv_reg_dm_mr(device.pd, dm, 0, 64, IBV_ACCESS_ZERO_BASED), "ibv_reg_dm_mr");
  expect_errno(ibv_free_dm(dm), EBUSY, "freeing what a region has");
  uint64_t word = 0;
  expect_errno(ibv_memcpy_to_dm(dm, 60, &word, 8), EFAULT, "a copy past the end");
  expect_errno(ibv_memcpy_from_dm(&word, dm, 1, 4), EINVAL, "a copy that is not aligned");
}

}  // namespace

Cases region_cases() {
  return beyond_rxe({{"rereg_bytes", rereg_changes_each_part},
                     {"rereg_iova", only_new_pages_reset_the_iova},
                     {"rereg_refused", refused_rereg_changes_nothing},
                     {"null_bytes", null_region_discards_and_gives_zeros},
                     {"dm_bytes", device_memory_takes_every_operation},
                     {"dm_limits", device_memory_has_its_limits}});
}

}  // namespace check
