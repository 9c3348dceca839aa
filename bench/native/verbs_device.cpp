#include "bench/native/verbs_device.hpp"

#include "common/fd.hpp"

namespace uroce::bench {
namespace {

constexpr uint8_t port = 1;
constexpr uint8_t ipv4_gid = 1;
constexpr int access = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE;

template <class T>
Handle<T> own(T* object, int (*destroy)(T*), const char* verb) {
  if (object == nullptr) throw_errno(verb);
  return {object, destroy};
}

Handle<ibv_context> open_first() {
  const std::unique_ptr<ibv_device*, void (*)(ibv_device**)> list(ibv_get_device_list(nullptr),
                                                                  ibv_free_device_list);
  if (!list || *list == nullptr) throw std::runtime_error("no verbs device: use `uroce run`");
  return own(ibv_open_device(*list), ibv_close_device, "ibv_open_device");
}

void modify(ibv_qp* qp, ibv_qp_attr attributes, int mask) {
  errno = ibv_modify_qp(qp, &attributes, IBV_QP_STATE | mask);
  if (errno != 0) throw_errno("ibv_modify_qp");
}

}  // namespace

VerbsDevice::VerbsDevice(int completions)
    : context_(open_first()),
      pd_(own(ibv_alloc_pd(context_.get()), ibv_dealloc_pd, "ibv_alloc_pd")),
      cq_(own(ibv_create_cq(context_.get(), completions, nullptr, nullptr, 0), ibv_destroy_cq,
              "ibv_create_cq")) {
  if (ibv_query_gid(context_.get(), port, ipv4_gid, &gid_) != 0) throw_errno("ibv_query_gid");
}

Handle<ibv_mr> VerbsDevice::add_region(std::span<uint64_t> words) const {
  return own(ibv_reg_mr(pd_.get(), words.data(), words.size_bytes(), access), ibv_dereg_mr,
             "ibv_reg_mr");
}

Handle<ibv_qp> VerbsDevice::add_qp() const {
  ibv_qp_init_attr setup{
      .send_cq = cq(),
      .recv_cq = cq(),
      .cap = {.max_send_wr = queue_depth, .max_recv_wr = 1, .max_send_sge = 1, .max_recv_sge = 1},
      .qp_type = IBV_QPT_RC};
  return own(ibv_create_qp(pd_.get(), &setup), ibv_destroy_qp, "ibv_create_qp");
}

void VerbsDevice::join(ibv_qp* one, ibv_qp* other) const {
  connect(one, other->qp_num);
  connect(other, one->qp_num);
}

void VerbsDevice::connect(ibv_qp* qp, uint32_t peer) const {
  modify(qp, {.qp_state = IBV_QPS_INIT, .qp_access_flags = access, .port_num = port},
         IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);
  modify(qp,
         {.qp_state = IBV_QPS_RTR,
          .path_mtu = IBV_MTU_1024,
          .dest_qp_num = peer,
          .ah_attr = {.grh = {.dgid = gid_, .sgid_index = ipv4_gid, .hop_limit = 64},
                      .is_global = 1,
                      .port_num = port},
          .min_rnr_timer = 12},
         IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC |
             IBV_QP_MIN_RNR_TIMER);
  modify(qp, {.qp_state = IBV_QPS_RTS, .timeout = 14, .retry_cnt = 7, .rnr_retry = 7},
         IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
             IBV_QP_MAX_QP_RD_ATOMIC);
}

}  // namespace uroce::bench
