// Writes random bytes over an RC connection, reads them back and counts the rounds with Fetch&Add,
// checking each step. Both ends are in this process. It is plain verbs, and knows nothing of uroce.
#include <infiniband/verbs.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { ROUNDS = 20, BYTES = 64 << 10, PORT = 1, GID_INDEX = 1 };
enum { REMOTE = IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC };

static struct {
  uint64_t counter, fetched;
  char source[BYTES], target[BYTES], echo[BYTES];
} memory;

static void require(int holds, const char* what) {
  if (holds) return;
  fprintf(stderr, "failed: %s\n", what);
  exit(1);
}

static struct ibv_qp* create_qp(struct ibv_pd* pd, struct ibv_cq* cq) {
  struct ibv_qp_init_attr wanted = {
      .qp_type = IBV_QPT_RC,
      .send_cq = cq,
      .recv_cq = cq,
      .cap = {.max_send_wr = 1, .max_recv_wr = 1, .max_send_sge = 1, .max_recv_sge = 1},
      .sq_sig_all = 1};
  struct ibv_qp* qp = ibv_create_qp(pd, &wanted);
  require(qp != NULL, "ibv_create_qp");
  return qp;
}

static void connect_qp(struct ibv_qp* qp, uint32_t peer_qpn) {
  struct ibv_qp_attr attr = {
      .port_num = PORT,
      .qp_access_flags = REMOTE,
      .path_mtu = IBV_MTU_1024,
      .dest_qp_num = peer_qpn,
      .ah_attr = {.is_global = 1,
                  .port_num = PORT,
                  .grh = {.sgid_index = GID_INDEX, .hop_limit = 1}},
      .max_rd_atomic = 1,
      .max_dest_rd_atomic = 1,
      .min_rnr_timer = 12,
      .timeout = 12,  // 17 ms: what the loss of a message's last packet costs.
      .retry_cnt = 7,
      .rnr_retry = 7};
  require(!ibv_query_gid(qp->context, PORT, GID_INDEX, &attr.ah_attr.grh.dgid), "ibv_query_gid");

  const int to_init = IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS;
  const int to_rtr = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                     IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
  const int to_rts = IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
                     IBV_QP_MAX_QP_RD_ATOMIC;
  attr.qp_state = IBV_QPS_INIT;
  require(!ibv_modify_qp(qp, &attr, IBV_QP_STATE | to_init), "the move to INIT");
  attr.qp_state = IBV_QPS_RTR;
  require(!ibv_modify_qp(qp, &attr, IBV_QP_STATE | to_rtr), "the move to RTR");
  attr.qp_state = IBV_QPS_RTS;
  require(!ibv_modify_qp(qp, &attr, IBV_QP_STATE | to_rts), "the move to RTS");
}

// Posts one work request, and waits for its completion.
static void execute(struct ibv_qp* qp, struct ibv_mr* mr, enum ibv_wr_opcode opcode, void* local,
                    void* remote, uint32_t length) {
  struct ibv_sge sge = {.addr = (uintptr_t)local, .length = length, .lkey = mr->lkey};
  struct ibv_send_wr *bad, request = {.opcode = opcode, .sg_list = &sge, .num_sge = 1};
  if (opcode == IBV_WR_ATOMIC_FETCH_AND_ADD) {
    request.wr.atomic.remote_addr = (uintptr_t)remote;
    request.wr.atomic.rkey = mr->rkey;
    request.wr.atomic.compare_add = 1;
  } else {
    request.wr.rdma.remote_addr = (uintptr_t)remote;
    request.wr.rdma.rkey = mr->rkey;
  }
  require(!ibv_post_send(qp, &request, &bad), "ibv_post_send");

  struct ibv_wc completion;
  int count;
  while ((count = ibv_poll_cq(qp->send_cq, 1, &completion)) == 0) sched_yield();
  require(count == 1, "ibv_poll_cq");
  require(completion.status == IBV_WC_SUCCESS, ibv_wc_status_str(completion.status));
}

int main(void) {
  struct ibv_device** devices = ibv_get_device_list(NULL);
  require(devices != NULL && devices[0] != NULL, "no RDMA device; try `uroce run --`");
  struct ibv_context* context = ibv_open_device(devices[0]);
  require(context != NULL, "ibv_open_device");
  struct ibv_pd* pd = ibv_alloc_pd(context);
  require(pd != NULL, "ibv_alloc_pd");
  struct ibv_mr* mr = ibv_reg_mr(pd, &memory, sizeof memory, IBV_ACCESS_LOCAL_WRITE | REMOTE);
  require(mr != NULL, "ibv_reg_mr");
  struct ibv_cq* cq = ibv_create_cq(context, 4, NULL, NULL, 0);
  require(cq != NULL, "ibv_create_cq");
  struct ibv_qp *qp = create_qp(pd, cq), *peer = create_qp(pd, cq);
  connect_qp(qp, peer->qp_num);
  connect_qp(peer, qp->qp_num);

  for (uint64_t round = 0; round < ROUNDS; ++round) {
    for (int at = 0; at < BYTES; ++at) memory.source[at] = (char)rand();
    execute(qp, mr, IBV_WR_RDMA_WRITE, memory.source, memory.target, BYTES);
    require(!memcmp(memory.source, memory.target, BYTES), "a Write left wrong bytes");
    execute(qp, mr, IBV_WR_RDMA_READ, memory.echo, memory.target, BYTES);
    require(!memcmp(memory.source, memory.echo, BYTES), "a Read gave wrong bytes");
    execute(qp, mr, IBV_WR_ATOMIC_FETCH_AND_ADD, &memory.fetched, &memory.counter, 8);
    require(memory.fetched == round && memory.counter == round + 1, "an add did not count once");
  }
  printf("%d rounds of %d bytes, all intact\n", ROUNDS, BYTES);
  return 0;
}
