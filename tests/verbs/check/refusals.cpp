// Verbs that must be refused, with the errno that the kernel gives.
#include <sys/mman.h>

#include <utility>

#include "tests/verbs/check/link.hpp"

namespace check {
namespace {

void expect_qp_refused(const Device& device, const ibv_qp_cap& cap, const char* what) {
  const Cq cq = make_cq(device.context, 1);
  ibv_qp_init_attr init{.send_cq = cq, .recv_cq = cq, .cap = cap, .qp_type = IBV_QPT_RC};
  expect_errno(error_of(ibv_create_qp(device.pd, &init)), EINVAL, what);
}

void too_much_inline_data() {
  expect_qp_refused(Device(), {1, 1, 1, 1, 1 << 20}, "a QP with 1 MiB of inline data");
}

void too_many_sges() {
  const Device device;
  const uint32_t sges = device.limits.max_sge + 1;
  expect_qp_refused(device, {1, 1, sges, 1, 0}, "too many send SGEs");
  expect_qp_refused(device, {1, 1, 1, sges, 0}, "too many receive SGEs");
  ibv_srq_init_attr init{.attr = {1, static_cast<uint32_t>(device.limits.max_srq_sge) + 1}};
  expect_errno(error_of(ibv_create_srq(device.pd, &init)), EINVAL, "too many SRQ SGEs");
}

void too_deep_queues() {
  const Device device;
  const uint32_t depth = device.limits.max_qp_wr + 1;
  expect_qp_refused(device, {depth, 1, 1, 1, 0}, "too deep a send queue");
  expect_qp_refused(device, {1, depth, 1, 1, 0}, "too deep a receive queue");
  for (const int cqe : {0, device.limits.max_cqe + 1}) {
    expect_errno(error_of(ibv_create_cq(device.context, cqe, nullptr, nullptr, 0)), EINVAL,
                 "a CQ of an impossible size");
  }
}

void each_required_attribute_is_required() {
  const Device device;
  for (const auto type : {IBV_QPT_RC, IBV_QPT_UC, IBV_QPT_UD}) {
    const End end(device, {.type = type});
    for (Transition step : {end.to_init(), end.to_rtr(end.qp->qp_num), end.to_rts()}) {
      for (int bit = IBV_QP_STATE << 1; bit <= step.mask; bit <<= 1) {
        if ((step.mask & bit) == 0) continue;
        const std::string what = "QP type " + std::to_string(type) + " to state " +
                                 std::to_string(step.attr.qp_state) + " without attribute " +
                                 std::to_string(bit);
        expect_errno(Transition{step.attr, step.mask & ~bit}.apply(end.qp), EINVAL, what.c_str());
      }
      must(step.apply(end.qp), "the complete transition");
    }
  }
}

void states_cannot_be_skipped() {
  const Device device;
  const End end(device, {});
  expect_errno(end.to_rtr(2).apply(end.qp), EINVAL, "RESET to RTR");
  expect_errno(end.to_rts().apply(end.qp), EINVAL, "RESET to RTS");
  Transition extra = end.to_init();
  extra.mask |= IBV_QP_SQ_PSN;
  expect_errno(extra.apply(end.qp), EINVAL, "RESET to INIT with sq_psn");
  must(end.to_init().apply(end.qp), "moving to INIT");
  expect_errno(end.to_rts().apply(end.qp), EINVAL, "INIT to RTS");
  expect_state(end.qp, IBV_QPS_INIT);
  move_to(end.qp, IBV_QPS_ERR);
  expect_errno(end.to_init().apply(end.qp), EINVAL, "ERR to INIT");
}

void expect_rtr_refused(const Device& device, void (*spoil)(ibv_qp_attr&), const char* what) {
  const End end(device, {});
  must(end.to_init().apply(end.qp), "moving to INIT");
  Transition step = end.to_rtr(end.qp->qp_num);
  spoil(step.attr);
  expect_errno(step.apply(end.qp), EINVAL, what);
  expect_state(end.qp, IBV_QPS_INIT);
}

void path_without_a_grh() {
  const Device device;
  expect_rtr_refused(
      device, [](ibv_qp_attr& a) { a.ah_attr.is_global = 0; }, "RTR with no GRH");
  ibv_ah_attr path{.dlid = 1, .port_num = 1};
  expect_errno(error_of(ibv_create_ah(device.pd, &path)), EINVAL, "an AH with no GRH");
}

void path_mtu_above_the_ports() {
  const Device device;
  if (device.port.active_mtu == IBV_MTU_4096) throw Skip("the port's MTU is the largest there is");
  expect_rtr_refused(
      device, [](ibv_qp_attr& a) { a.path_mtu = IBV_MTU_4096; }, "path MTU 4096");
}

void objects_in_use_stay() {
  const Device device;
  {
    const Region region(device.pd, 8);
    expect_errno(ibv_dealloc_pd(device.pd), EBUSY, "freeing a PD that has an MR");
  }
  Link link(device);
  expect_errno(ibv_dealloc_pd(device.pd), EBUSY, "freeing a PD that has a QP");
  expect_errno(ibv_destroy_cq(link.sender.sends), EBUSY, "destroying a QP's send CQ");
  expect_errno(ibv_destroy_cq(link.receiver.receives), EBUSY, "destroying a QP's receive CQ");
  const Srq srq = make_srq(device, 1);
  const End end(device, {.srq = srq});
  expect_errno(ibv_destroy_srq(srq), EBUSY, "destroying a QP's SRQ");
  link.expect_working();
}

int registration_error(const Device& device, Bytes memory, int access) {
  return error_of(ibv_reg_mr(device.pd, memory.data(), memory.size(), access));
}

void registering_unmapped_memory() {
  const Device device;
  const Pages pages(3 * page, Pages::anonymous, Pages::apart);
  must(munmap(&pages.bytes[page], page), "munmap");
  expect_errno(registration_error(device, pages.bytes, all_access), EFAULT, "a range with a hole");
  expect_errno(registration_error(device, pages.bytes.subspan(page, 8), 0), EFAULT, "a hole");
}

void read_only_memory_is_only_a_source() {
  const Device device;
  Link link(device);
  const Pages pages(page);
  pages.bytes[7] = 7;
  must(mprotect(pages.bytes.data(), page, PROT_READ), "mprotect");
  expect_errno(registration_error(device, pages.bytes, IBV_ACCESS_LOCAL_WRITE), EFAULT,
               "registering read-only memory for writing");
  const Mr mr(ibv_reg_mr(device.pd, pages.bytes.data(), page, 0), "registering it for reading");
  const Region target(device.pd, page);
  const ibv_sge sge{reinterpret_cast<uintptr_t>(mr->addr), static_cast<uint32_t>(page), mr->lkey};
  link.run(aimed(request(IBV_WR_RDMA_WRITE, sge), target));
  target.expect_only(0, pages.bytes);
}

void remote_write_needs_local_write() {
  expect_errno(registration_error(Device(), Pages(page).bytes, IBV_ACCESS_REMOTE_WRITE), EINVAL,
               "REMOTE_WRITE without LOCAL_WRITE");
}

void destroying_an_unknown_handle() {
  const Device device;
  const Link link(device, {.type = IBV_QPT_UD});
  const Region region(device.pd, 8);
  const Srq srq = make_srq(device, 1);
  const Mw window = make_window(device, IBV_MW_TYPE_1);
  const auto expect_unknown = [](const auto& object, auto destroy, const char* what) {
    const uint32_t handle = std::exchange(object->handle, 12345);
    const int result = destroy(object);
    object->handle = handle;
    expect_errno(result, ENOENT, what);
  };
  expect_unknown(device.pd, ibv_dealloc_pd, "ibv_dealloc_pd");
  expect_unknown(region.mr, ibv_dereg_mr, "ibv_dereg_mr");
  expect_unknown(window, dealloc_window, "ibv_dealloc_mw");
  expect_unknown(link.ah, ibv_destroy_ah, "ibv_destroy_ah");
  expect_unknown(link.sender.sends, ibv_destroy_cq, "ibv_destroy_cq");
  expect_unknown(link.sender.qp, ibv_destroy_qp, "ibv_destroy_qp");
  expect_unknown(srq, ibv_destroy_srq, "ibv_destroy_srq");
}

void no_bytes_must_be_within_a_page() {
  const Device device;
  const Pages pages(page);
  expect_errno(registration_error(device, pages.bytes.first(0), all_access), EINVAL,
               "no bytes at a page's start");
  const Mr empty(ibv_reg_mr(device.pd, &pages.bytes[8], 0, all_access), "no bytes within a page");
}

void iova_must_keep_the_offset_in_the_page() {
  const Device device;
  const Pages pages(page);
  expect_errno(error_of(ibv_reg_mr_iova(device.pd, pages.bytes.data(), page, page / 2, 0)), EINVAL,
               "an iova in the middle of a page");
}

}  // namespace

Cases refusal_cases() {
  return {
      {"refuse_inline_size", too_much_inline_data},
      {"refuse_sge_count", too_many_sges},
      {"refuse_queue_depth", too_deep_queues},
      {"refuse_missing_attribute", each_required_attribute_is_required},
      {"refuse_bad_transition", states_cannot_be_skipped},
      {"refuse_no_grh", path_without_a_grh},
      {"refuse_path_mtu", path_mtu_above_the_ports, "rxe accepts a path MTU above the port's"},
      {"refuse_busy_objects", objects_in_use_stay},
      {"refuse_unmapped_memory", registering_unmapped_memory},
      {"refuse_read_only_memory", read_only_memory_is_only_a_source},
      {"refuse_access_flags", remote_write_needs_local_write},
      {"refuse_unknown_handle", destroying_an_unknown_handle},
      {"refuse_empty_region", no_bytes_must_be_within_a_page},
      {"refuse_iova_offset", iova_must_keep_the_offset_in_the_page},
  };
}

}  // namespace check
