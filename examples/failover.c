// Sends a stream of numbered chunks over one of two rails, and moves to the other when it fails.
// A rail is an RC connection from a device of the sender's to one of the receiver's.
//
//   failover receive ADDRESS       on a node with two devices, which has that IPv4 address
//   failover send ADDRESS [GATE]   on another
//
// RC repairs a lost packet, but not a lost device. A Send that fails may still have arrived, if
// only its ACK was lost. So the sender asks the receiver, over TCP, where to take the stream up.
//
// It is plain verbs, and knows nothing of uroce. With GATE, the sender prints "halfway" at that
// point, and reads the file to its end before it goes on: a script can stage a failure there.
#include <arpa/inet.h>
#include <infiniband/verbs.h>
#include <poll.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { RAILS = 2, CHUNKS = 256, WORDS = 8191, WINDOW = 16 };
enum { PORT = 1, GID_INDEX = 1, TCP_PORT = 18516 };

struct chunk {
  uint64_t number, words[WORDS];
};

struct rail {
  const char* name;
  struct ibv_qp* qp;
  struct ibv_mr* mr;
  int failed;
  struct chunk slots[WINDOW];
};

static struct rail rails[RAILS];
static const char* role = "failover";

static void require(int holds, const char* what) {
  if (holds) return;
  fprintf(stderr, "%s failed: %s\n", role, what);
  exit(1);
}

// Differs for each chunk and place, so that stale or misplaced data shows.
static uint64_t word_of(uint64_t number, int at) {
  return (number * WORDS + at + 1) * 0x9e3779b97f4a7c15;
}

// The side channel. The sender gives the receiver half a minute to start.
static int meet(const char* ip, int sending) {
  struct sockaddr_in address = {.sin_family = AF_INET, .sin_port = htons(TCP_PORT)};
  require(inet_pton(AF_INET, ip, &address.sin_addr) == 1, "ADDRESS is no IPv4 address");
  const int fd = socket(AF_INET, SOCK_STREAM, 0), on = 1;
  if (sending) {
    for (int tries = 0; connect(fd, (struct sockaddr*)&address, sizeof address); usleep(100000))
      require(++tries < 300, "no receiver listens at ADDRESS");
    return fd;
  }
  setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
  require(!bind(fd, (struct sockaddr*)&address, sizeof address) && !listen(fd, 1),
          "ADDRESS is not this node's, or its TCP port is taken");
  const int peer = accept(fd, NULL, NULL);
  require(peer >= 0, "accept");
  return peer;
}

// Each end gives `data`, and gets the other's in its place.
static void exchange(int peer, void* data, size_t size) {
  require(send(peer, data, size, MSG_NOSIGNAL) == (ssize_t)size &&
              recv(peer, data, size, MSG_WAITALL) == (ssize_t)size,
          "the other end has gone");
}

// The receiver gives the chunk that is due, and the sender 0. Both get the receiver's number.
static uint64_t agree(int peer, uint64_t own) {
  uint64_t other = own;
  exchange(peer, &other, sizeof other);
  return own + other;
}

// Devices share nothing, so each rail has its own PD, MR and CQ.
static void open_rail(struct rail* rail, struct ibv_device* device, int peer) {
  rail->name = ibv_get_device_name(device);
  struct ibv_context* context = ibv_open_device(device);
  require(context != NULL, "ibv_open_device");
  struct ibv_pd* pd = ibv_alloc_pd(context);
  struct ibv_cq* cq = ibv_create_cq(context, WINDOW, NULL, NULL, 0);
  require(pd != NULL && cq != NULL, "ibv_alloc_pd or ibv_create_cq");
  rail->mr = ibv_reg_mr(pd, rail->slots, sizeof rail->slots, IBV_ACCESS_LOCAL_WRITE);
  struct ibv_qp_init_attr wanted = {
      .qp_type = IBV_QPT_RC,
      .send_cq = cq,
      .recv_cq = cq,
      .cap = {.max_send_wr = WINDOW, .max_recv_wr = WINDOW, .max_send_sge = 1, .max_recv_sge = 1},
      .sq_sig_all = 1};
  rail->qp = ibv_create_qp(pd, &wanted);
  require(rail->mr != NULL && rail->qp != NULL, "ibv_reg_mr or ibv_create_qp");

  struct {
    union ibv_gid gid;
    uint64_t qpn;
  } end = {.qpn = rail->qp->qp_num};
  require(!ibv_query_gid(context, PORT, GID_INDEX, &end.gid), "ibv_query_gid");
  exchange(peer, &end, sizeof end);

  struct ibv_qp_attr attr = {
      .port_num = PORT,
      .path_mtu = IBV_MTU_1024,
      .dest_qp_num = end.qpn,
      .ah_attr = {.is_global = 1,
                  .port_num = PORT,
                  .grh = {.dgid = end.gid, .sgid_index = GID_INDEX, .hop_limit = 64}},
      .min_rnr_timer = 12,
      .timeout = 14,  // 67 ms for each of eight tries: how long a dead rail takes to show.
      .retry_cnt = 7,
      .rnr_retry = 7};
  const int to_init = IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS;
  const int to_rtr = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                     IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
  const int to_rts = IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
                     IBV_QP_MAX_QP_RD_ATOMIC;
  attr.qp_state = IBV_QPS_INIT;
  require(!ibv_modify_qp(rail->qp, &attr, IBV_QP_STATE | to_init), "the move to INIT");
  attr.qp_state = IBV_QPS_RTR;
  require(!ibv_modify_qp(rail->qp, &attr, IBV_QP_STATE | to_rtr), "the move to RTR");
  attr.qp_state = IBV_QPS_RTS;
  require(!ibv_modify_qp(rail->qp, &attr, IBV_QP_STATE | to_rts), "the move to RTS");
}

static void give_up(struct rail* rail, const char* why) {
  if (!rail->failed) printf("%s: lost %s: %s\n", role, rail->name, why);
  rail->failed = 1;
}

// A removed device may refuse a post, which is one more way for a rail to fail.
static void post(struct rail* rail, int slot, int sending) {
  struct ibv_sge sge = {(uintptr_t)&rail->slots[slot], sizeof(struct chunk), rail->mr->lkey};
  struct ibv_send_wr *bad_send, out = {.sg_list = &sge, .num_sge = 1, .opcode = IBV_WR_SEND};
  struct ibv_recv_wr *bad_receive, in = {.wr_id = slot, .sg_list = &sge, .num_sge = 1};
  if (sending ? ibv_post_send(rail->qp, &out, &bad_send)
              : ibv_post_recv(rail->qp, &in, &bad_receive))
    give_up(rail, "it refused a work request");
}

// Whether there was a good completion.
static int poll_rail(struct rail* rail, struct ibv_wc* completion) {
  const int count = rail->failed ? 0 : ibv_poll_cq(rail->qp->send_cq, 1, completion);
  if (count == 0) sched_yield();
  if (count < 0) give_up(rail, "ibv_poll_cq");
  if (count > 0 && completion->status != IBV_WC_SUCCESS)
    give_up(rail, ibv_wc_status_str(completion->status));
  return count > 0 && !rail->failed;
}

static void pass_gate(const char* path) {
  puts("halfway");
  FILE* gate = fopen(path, "r");
  require(gate != NULL, "GATE cannot be read");
  while (fgetc(gate) != EOF) continue;
  fclose(gate);
}

// From chunk `done` on, to the stream's end or the rail's.
static void send_on(struct rail* rail, uint64_t done, const char* gate) {
  for (uint64_t next = done; done < CHUNKS && !rail->failed;) {
    for (; next < CHUNKS && next < done + WINDOW; ++next) {
      struct chunk* chunk = &rail->slots[next % WINDOW];
      chunk->number = next;
      for (int at = 0; at < WORDS; ++at) chunk->words[at] = word_of(next, at);
      post(rail, next % WINDOW, 1);
    }
    struct ibv_wc completion;
    if (poll_rail(rail, &completion) && ++done == CHUNKS / 2 && gate != NULL) pass_gate(gate);
  }
}

// Until the sender asks how far the stream has come. Returns the chunk that is due then.
static uint64_t receive_on(struct rail* rail, uint64_t due, int peer) {
  for (;;) {
    // This comes first, so that the poll finds all that arrived before the question.
    const int asked = poll(&(struct pollfd){.fd = peer, .events = POLLIN}, 1, 0) > 0;
    struct ibv_wc completion;
    if (poll_rail(rail, &completion)) {
      const struct chunk* chunk = &rail->slots[completion.wr_id];
      require(completion.byte_len == sizeof *chunk, "a chunk has the wrong length");
      require(chunk->number >= due, "a chunk came twice");
      require(chunk->number == due, "a chunk is missing");
      for (int at = 0; at < WORDS; ++at)
        require(chunk->words[at] == word_of(due, at), "a chunk has wrong bytes");
      ++due;
      post(rail, completion.wr_id, 0);
    } else if (asked) {
      return due;
    }
  }
}

int main(int argc, char** argv) {
  const int sending = (argc == 3 || argc == 4) && !strcmp(argv[1], "send");
  require(sending || (argc == 3 && !strcmp(argv[1], "receive")),
          "usage: failover receive ADDRESS | failover send ADDRESS [GATE]");
  role = sending ? "sender" : "receiver";
  setvbuf(stdout, NULL, _IOLBF, 0);
  int count = 0;
  struct ibv_device** devices = ibv_get_device_list(&count);
  require(count >= RAILS, "it needs two RDMA devices; try `uroce run --devices 2 --`");

  const int peer = meet(argv[2], sending);
  for (int at = 0; at < RAILS; ++at) {
    open_rail(&rails[at], devices[at], peer);
    for (int slot = 0; slot < WINDOW && !sending; ++slot) post(&rails[at], slot, 0);
  }
  uint64_t due = agree(peer, 0);  // This one only says that both ends are ready.
  for (struct rail* rail = rails; due < CHUNKS; ++rail) {
    require(rail < rails + RAILS, "no rail is left");
    printf("%s: from chunk %d on %s\n", role, (int)due, rail->name);
    if (sending) send_on(rail, due, argv[3]);
    due = agree(peer, sending ? 0 : receive_on(rail, due, peer));
  }
  if (!sending)
    printf("receiver: %zu bytes, each once and intact\n", CHUNKS * sizeof(struct chunk));
  return 0;
}
