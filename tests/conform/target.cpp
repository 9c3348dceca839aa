// conform-target IP REQUESTER PORT: a responder on stock verbs, so that it runs on Linux's rxe. It
// accepts rdma_cm connections on PORT. It also has a QP with fixed numbers, which is reset to each
// PSN that is written as a line to the same TCP port.
#include <arpa/inet.h>
#include <poll.h>
#include <rdma/rdma_cma.h>

#include <array>
#include <bit>
#include <cstring>

#include "tests/verbs/objects.hpp"

namespace check {
namespace {

constexpr uint32_t receives = 24;
constexpr uint32_t receive_bytes = 3072;
constexpr uint32_t requester_qpn = 0x22;
constexpr uint8_t depth = 4;

ibv_gid gid_of(const char* ipv4) {
  ibv_gid gid{};
  must(inet_pton(AF_INET6, (std::string("::ffff:") + ipv4).c_str(), gid.raw) - 1, "an address");
  return gid;
}

class Target {
 public:
  Target(ibv_context* context, const char* own, const char* requester)
      : pd_(ibv_alloc_pd(context), "ibv_alloc_pd"),
        cq_(make_cq(context, 1024)),
        region_(pd_, 128 << 10),
        inbox_(pd_, receive_bytes),
        wishes_{.send_cq = cq_, .recv_cq = cq_, .cap = {1, receives, 1, 1}, .qp_type = IBV_QPT_RC},
        fixed_(ibv_create_qp(pd_, &wishes_), "ibv_create_qp"),
        route_{.dgid = gid_of(requester), .hop_limit = 64} {
    const ibv_gid wanted = gid_of(own);
    for (ibv_gid gid{};; ++route_.sgid_index) {
      must(ibv_query_gid(context, 1, route_.sgid_index, &gid), "ibv_query_gid");
      if (std::memcmp(gid.raw, wanted.raw, sizeof gid.raw) == 0) break;
    }
    say("ready: qpn %u addr %lu rkey %u length %zu", fixed_->qp_num, region_.address(),
        region_.mr->rkey, region_.bytes.size());
  }

  void accept(rdma_cm_id* id) {
    must(rdma_create_qp(id, pd_, &wishes_), "rdma_create_qp");
    post_receives(id->qp);
    rdma_conn_param parameters{.responder_resources = depth};
    must(rdma_accept(id, &parameters), "rdma_accept");
  }

  void reset(uint32_t psn) {
    move_to(fixed_, IBV_QPS_RESET);
    ibv_qp_attr attributes{.qp_state = IBV_QPS_INIT,
                           .path_mtu = IBV_MTU_1024,
                           .rq_psn = psn,
                           .dest_qp_num = requester_qpn,
                           .qp_access_flags = remote_access,
                           .ah_attr = {.grh = route_, .is_global = 1, .port_num = 1},
                           .max_dest_rd_atomic = depth,
                           .min_rnr_timer = 12,
                           .port_num = 1};
    must(ibv_modify_qp(fixed_, &attributes,
                       IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS),
         "INIT");
    post_receives(fixed_);
    attributes.qp_state = IBV_QPS_RTR;
    must(ibv_modify_qp(fixed_, &attributes,
                       IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |
                           IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER),
         "RTR");
  }

 private:
  void post_receives(ibv_qp* qp) {
    ibv_wc completion;
    while (ibv_poll_cq(cq_, 1, &completion) > 0) continue;
    for (uint32_t count = 0; count < receives; ++count) post_receive(qp, inbox_.whole());
  }

  Pd pd_;
  Cq cq_;
  Region region_;
  Region inbox_;
  ibv_qp_init_attr wishes_;
  Qp fixed_;
  ibv_global_route route_;
};

void on_event(rdma_event_channel* channel, Target& target) {
  rdma_cm_event* event = nullptr;
  must(rdma_get_cm_event(channel, &event), "rdma_get_cm_event");
  const rdma_cm_event_type type = event->event;
  rdma_cm_id* const id = event->id;
  rdma_ack_cm_event(event);
  if (type == RDMA_CM_EVENT_CONNECT_REQUEST) target.accept(id);
  if (type != RDMA_CM_EVENT_DISCONNECTED) return;
  rdma_disconnect(id);
  rdma_destroy_qp(id);
  rdma_destroy_id(id);
}

// Closing the connection says that the reset is done.
void on_reset(int listener, Target& target) {
  const int client = ::accept(listener, nullptr, nullptr);
  std::array<char, 16> line{};
  if (read(client, line.data(), line.size() - 1) <= 0) fail("no PSN came");
  target.reset(static_cast<uint32_t>(std::stoul(line.data())));
  close(client);
}

[[noreturn]] void serve(const char* own, const char* requester, const char* port) {
  const sockaddr_in where{
      AF_INET, htons(static_cast<uint16_t>(std::stoul(port))), {inet_addr(own)}};
  auto address = std::bit_cast<sockaddr>(where);
  rdma_event_channel* const channel = rdma_create_event_channel();
  rdma_cm_id* id = nullptr;
  if (channel == nullptr) fail("there is no rdma_cm");
  must(rdma_create_id(channel, &id, nullptr, RDMA_PS_TCP), "rdma_create_id");
  must(rdma_bind_addr(id, &address), "rdma_bind_addr");
  must(rdma_listen(id, 8), "rdma_listen");
  const int listener = socket(AF_INET, SOCK_STREAM, 0);
  must(bind(listener, &address, sizeof address), "bind");
  must(listen(listener, 1), "listen");

  Target target(id->verbs, own, requester);
  while (true) {
    std::array<pollfd, 2> fds{{{channel->fd, POLLIN, 0}, {listener, POLLIN, 0}}};
    poll(fds.data(), fds.size(), -1);
    if (fds[0].revents != 0) on_event(channel, target);
    if (fds[1].revents != 0) on_reset(listener, target);
  }
}

}  // namespace
}  // namespace check

int main(int argc, char** argv) try {
  if (argc != 4) check::fail("usage: conform-target IP REQUESTER PORT");
  check::serve(argv[1], argv[2], argv[3]);
} catch (const std::exception& error) {
  std::fprintf(stderr, "conform-target: %s\n", error.what());
  return 1;
}
