// A plug-in that links libibverbs, for a program that does not.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <infiniband/verbs.h>
#include <stdio.h>

// Prints libibverbs' path. Then flushes two receives, and polls before and after destroying the QP.
int destroy_a_flushed_qp(void) {
  Dl_info library;
  struct ibv_device** devices = ibv_get_device_list(NULL);
  if (!dladdr(ibv_open_device, &library) || !devices || !devices[0]) return 1;
  struct ibv_context* context = ibv_open_device(devices[0]);
  if (!context) return 2;
  struct ibv_cq* cq = ibv_create_cq(context, 8, NULL, NULL, 0);
  struct ibv_qp_init_attr init = {
      .send_cq = cq, .recv_cq = cq, .cap = {4, 4, 1, 1, 0}, .qp_type = IBV_QPT_UD};
  struct ibv_qp* qp = ibv_create_qp(ibv_alloc_pd(context), &init);
  if (!qp) return 3;

  struct ibv_qp_attr to_init = {.qp_state = IBV_QPS_INIT, .port_num = 1};
  struct ibv_qp_attr to_error = {.qp_state = IBV_QPS_ERR};
  struct ibv_recv_wr second = {0}, first = {.next = &second}, *bad;
  if (ibv_modify_qp(qp, &to_init, IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY) ||
      ibv_post_recv(qp, &first, &bad) || ibv_modify_qp(qp, &to_error, IBV_QP_STATE)) {
    return 4;
  }
  struct ibv_wc wc;
  const int before = ibv_poll_cq(cq, 1, &wc);
  if (ibv_destroy_qp(qp)) return 5;
  printf("%s\n%d before, %d after\n", library.dli_fname, before, ibv_poll_cq(cq, 1, &wc));
  return 0;
}
