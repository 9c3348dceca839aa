// cm-check watch: prints the first device's asynchronous events, and the fate of a posted receive.
#include "tests/verbs/cm/cm.hpp"

namespace check {

void watch() {
  catch_stop_signals();
  const Context context = open_first_device();
  const Pd pd(ibv_alloc_pd(context), "ibv_alloc_pd");
  const Cq cq = make_cq(context, 4);
  const Region buffer(pd, page);
  ibv_qp_init_attr init{
      .send_cq = cq, .recv_cq = cq, .cap = {1, 1, 1, 1, 0}, .qp_type = IBV_QPT_RC};
  const Qp qp(ibv_create_qp(pd, &init), "ibv_create_qp");
  ibv_qp_attr attr{.qp_state = IBV_QPS_INIT, .port_num = 1};
  must(ibv_modify_qp(qp, &attr,
                     IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS),
       "moving to INIT");
  post_receive(qp, buffer.whole(), 1);
  say("watching qp 0x%x", qp->qp_num);

  int events = context->async_fd;
  while (!stop_requested()) {
    if (readable(events, 0.02)) {
      ibv_async_event event{};
      if (ibv_get_async_event(context, &event) == 0) {
        say("event %d %s", event.event_type, ibv_event_type_str(event.event_type));
        ibv_ack_async_event(&event);
      } else {
        say("events ended");
        events = -1;  // poll ignores it, and only sleeps
      }
    }
    ibv_wc wc{};
    while (ibv_poll_cq(cq, 1, &wc) == 1) {
      say("completion %lu status %d %s", wc.wr_id, wc.status, ibv_wc_status_str(wc.status));
    }
  }
}

}  // namespace check
