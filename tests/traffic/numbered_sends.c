// numbered_sends QPN COUNT: Sends to that QP on 127.0.0.1, each of which holds its own number.
#include <infiniband/verbs.h>
#include <stdint.h>
#include <stdlib.h>

enum { depth = 256 };

static int connect_to(struct ibv_qp* qp, uint32_t peer) {
  struct ibv_qp_attr attr = {
      .qp_state = IBV_QPS_INIT,
      .port_num = 1,
      .path_mtu = IBV_MTU_1024,
      .dest_qp_num = peer,
      .timeout = 18,
      .retry_cnt = 7,
      .rnr_retry = 7,
      .ah_attr = {.is_global = 1, .port_num = 1, .grh = {.sgid_index = 1, .hop_limit = 64}}};
  if (ibv_query_gid(qp->context, 1, 1, &attr.ah_attr.grh.dgid) ||
      ibv_modify_qp(qp, &attr,
                    IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS)) {
    return 1;
  }
  attr.qp_state = IBV_QPS_RTR;
  if (ibv_modify_qp(qp, &attr,
                    IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                        IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER)) {
    return 1;
  }
  attr.qp_state = IBV_QPS_RTS;
  return ibv_modify_qp(qp, &attr,
                       IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT |
                           IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC);
}

int main(int argc, char** argv) {
  struct ibv_device** devices = ibv_get_device_list(NULL);
  if (argc != 3 || !devices || !devices[0]) return 1;
  struct ibv_context* context = ibv_open_device(devices[0]);
  if (!context) return 2;
  struct ibv_cq* cq = ibv_create_cq(context, depth, NULL, NULL, 0);
  struct ibv_qp_init_attr setup = {
      .send_cq = cq,
      .recv_cq = cq,
      .cap = {.max_send_wr = depth, .max_send_sge = 1, .max_inline_data = 8},
      .qp_type = IBV_QPT_RC,
      .sq_sig_all = 1};
  struct ibv_qp* qp = ibv_create_qp(ibv_alloc_pd(context), &setup);
  if (!qp || connect_to(qp, (uint32_t)atol(argv[1]))) return 3;

  const uint64_t count = (uint64_t)atol(argv[2]);
  for (uint64_t posted = 0, completed = 0; completed < count;) {
    for (; posted < count && posted - completed < depth; ++posted) {
      struct ibv_sge sge = {.addr = (uintptr_t)&posted, .length = sizeof posted};
      struct ibv_send_wr wr = {
          .sg_list = &sge, .num_sge = 1, .opcode = IBV_WR_SEND, .send_flags = IBV_SEND_INLINE};
      struct ibv_send_wr* refused;
      if (ibv_post_send(qp, &wr, &refused)) return 4;
    }
    struct ibv_wc completions[depth];
    const int polled = ibv_poll_cq(cq, depth, completions);
    for (int i = 0; i < polled; ++i, ++completed) {
      if (completions[i].status != IBV_WC_SUCCESS) return 5;
    }
  }
  return 0;
}
