// Opening a context, and what the device and its port say of themselves.
#include <fcntl.h>

#include "verbs/uverbs/call.hpp"

namespace uroce::verbs {
namespace {

namespace capability {
constexpr uint32_t current_qp_state = 1U << 7;
constexpr uint32_t port_active_event = 1U << 10;
constexpr uint32_t system_image_guid = 1U << 11;
constexpr uint32_t rnr_nak = 1U << 12;
constexpr uint32_t srq_resize = 1U << 13;
constexpr uint32_t windows = 1U << 17;
constexpr uint32_t invalidation = 1U << 21;
constexpr uint32_t type_2b_windows = 1U << 24;
constexpr uint32_t all = current_qp_state | port_active_event | system_image_guid | rnr_nak |
                         srq_resize | windows | invalidation | type_2b_windows;

constexpr uint64_t global_flush = uint64_t{1} << 38;
constexpr uint64_t persistent_flush = uint64_t{1} << 39;
constexpr uint64_t atomic_write = uint64_t{1} << 40;
constexpr uint64_t all_extended = all | global_flush | persistent_flush | atomic_write;
}  // namespace capability

// What can use an on-demand region.
namespace paged {
constexpr uint32_t explicit_and_implicit = 3;
constexpr uint32_t send = 1, receive = 2, write = 4, read = 8, atomic = 16, shared_receive = 32;
constexpr uint32_t flush = 64, atomic_write = 128;
constexpr uint32_t ud = send | receive | shared_receive;
constexpr uint32_t uc = ud | write;
constexpr uint32_t rc = uc | read | atomic | flush | atomic_write;
constexpr uint32_t xrc = rc & ~receive;
}  // namespace paged

}  // namespace

// The shim puts its number for the first descriptor into the response. It keeps the second, to
// post the device's death.
Job get_context(Call& call) {
  Context& context = call.context;
  require(static_cast<bool>(context.async_reader), "The number of earlier GET_CONTEXT commands", 1);
  call.reply.fds.push_back(std::move(context.async_reader));
  if (Fd writer = context.async_events.reopen(O_WRONLY))
    call.reply.fds.push_back(std::move(writer));
  call.response<ib_uverbs_get_context_resp>().num_comp_vectors = limits::completion_vectors;
  co_return;
}

// The shim adds what takes its own verbs: XRC, timestamps, device memory and rate limits.
Job query_device(Call& call) {
  ib_uverbs_query_device_resp device{};
  device.node_guid = device.sys_image_guid = load<uint64_t>(call.context.host.port().guid.data());
  device.max_mr_size = UINT64_MAX;
  device.page_size_cap = 0xfffff000;
  device.vendor_id = protocol::vendor_id;
  device.device_cap_flags = capability::all;
  device.max_qp = device.max_cq = device.max_pd = device.max_ah = device.max_srq = limits::objects;
  device.max_mr = device.max_mw = limits::keys;
  device.max_qp_wr = device.max_srq_wr = limits::queue_depth;
  device.max_sge = device.max_sge_rd = device.max_srq_sge = limits::sges;
  device.max_cqe = limits::cq_depth;
  device.max_qp_rd_atom = device.max_qp_init_rd_atom = limits::rd_atomic;
  device.max_res_rd_atom = limits::rd_atomic * limits::objects;
  device.atomic_cap = 1;  // Atomic among this device's operations.
  device.max_mcast_grp = limits::multicast_groups;
  device.max_mcast_qp_attach = limits::qps_per_group;
  device.max_total_mcast_qp_attach = limits::multicast_groups * limits::qps_per_group;
  device.max_pkeys = 1;
  device.local_ca_ack_delay = 15;
  device.phys_port_cnt = 1;
  call.respond(device);
  ib_uverbs_ex_query_device_resp more{};
  more.odp_caps = {paged::explicit_and_implicit, {paged::rc, paged::uc, paged::ud}, 0};
  more.xrc_odp_caps = paged::xrc;
  more.device_cap_flags_ex = capability::all_extended;
  constexpr size_t more_at = offsetof(ib_uverbs_ex_query_device_resp, odp_caps);
  const size_t end = std::min(call.reply.bytes.size(), sizeof more);
  if (end > more_at)
    std::ranges::copy(bytes_of(more).first(end).subspan(more_at), &call.reply.bytes[more_at]);
  co_return;
}

Job report_refusal(Call& call) {
  using protocol::ReportRefusal;
  const auto& request = call.request<ReportRefusal>();
  require(request.which < ReportRefusal::Which::count, "The shim's refusal",
          static_cast<uint64_t>(request.which));
  const ReportRefusal::Meaning meaning = ReportRefusal::meaning_of(request.which);
  call.refuse(std::make_exception_ptr(Refused(
      meaning.error, Refusal{meaning.reason, meaning.limit, request.value, 0, meaning.field})));
  co_return;
}

Job query_port(Call& call) {
  constexpr uint8_t ethernet = 2, grh_required = 1;
  const uint8_t number = call.request<ib_uverbs_query_port>().port_num;
  require(number == 1, "ibv_query_port: port_num", number);
  const PortInfo& info = call.context.host.port();
  ib_uverbs_query_port_resp port{};
  port.port_cap_flags = PortInfo::capabilities;
  port.max_msg_sz = limits::message_bytes;
  port.gid_tbl_len = limits::gids;
  port.pkey_tbl_len = 1;
  port.state = info.state();
  port.phys_state = info.physical_state();
  port.max_mtu = mtu_code(limits::mtu);
  port.active_mtu = mtu_code(info.rdma_mtu);
  port.max_vl_num = 1;
  port.active_width = info.rate().width;
  port.active_speed = info.rate().speed;
  port.link_layer = ethernet;
  port.flags = grh_required;
  call.respond(port);
  co_return;
}

}  // namespace uroce::verbs
