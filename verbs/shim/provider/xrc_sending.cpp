// XRC_SEND QPs. The provider makes and fills one as an RC QP, and the shim adds the remote SRQ's
// number to each work request.
#include "verbs/shim/provider/commands.hpp"
#include "verbs/shim/provider/verbs.hpp"
#include "verbs/shim/ring_view.hpp"

namespace uroce::shim::provider {
namespace {

// What the provider keeps behind the public part of each QP, from its send queue on.
struct PrivateSendQueue {
  uint64_t ring_offset;
  uint32_t ring_bytes;
  uint32_t unused;
  RingHeader* ring;
  pthread_spinlock_t lock;
  uint32_t max_sges;
  uint32_t max_inline;
};

// What follows it, in older providers after one more word.
struct PrivateBatch {
  uint32_t next_index;  // Where the next request of ibv_wr_* goes.
  int error;
};

// Where those are in a QP, or 0 until a QP has shown it.
std::atomic<size_t> send_queue_offset = 0;
std::atomic<size_t> batch_offset = 0;

Stock<ibv_qp*(ibv_pd*, ibv_qp_init_attr*)> stock_create_qp;
Stock<int(ibv_qp*, ibv_send_wr*, ibv_send_wr**)> stock_post_send;
Stock<int(ibv_qp*, ibv_mw*, ibv_mw_bind*)> stock_bind_mw;

template <class Part>
Part& part_of(ibv_qp_ex& qp, size_t offset) {
  return *reinterpret_cast<Part*>(reinterpret_cast<char*>(&qp) + offset);
}

// Starting a batch sets its index, and leaves the word before it alone.
size_t find_batch(ibv_qp_ex& unused_qp, size_t earliest) {
  uint32_t& word = part_of<uint32_t>(unused_qp, earliest);
  word = UINT32_MAX;
  unused_qp.wr_start(&unused_qp);
  const bool is_index = std::exchange(word, 0) != UINT32_MAX;
  unused_qp.wr_abort(&unused_qp);
  return is_index ? earliest : earliest + sizeof word;
}

bool find_private_parts(ibv_qp_ex& unused_qp, const ibv_qp_cap& sizes) {
  if (send_queue_offset != 0) return true;
  const ibv_qp& qp = unused_qp.qp_base;
  const File* file = peek(qp.context->cmd_fd);
  if (file == nullptr || qp.handle >= limits::objects) return false;
  const RingPlace place = file->page->qps[qp.handle].send_ring;
  constexpr size_t farthest = sizeof(ibv_qp_ex) + 24 * sizeof(void*);
  for (size_t offset = sizeof(ibv_qp); offset <= farthest; offset += alignof(PrivateSendQueue)) {
    const auto& queue = part_of<PrivateSendQueue>(unused_qp, offset);
    if (queue.ring_offset != place.offset || queue.ring_bytes != place.bytes) continue;
    if (queue.max_sges != sizes.max_send_sge || queue.max_inline != sizes.max_inline_data) break;
    batch_offset = find_batch(unused_qp, offset + sizeof queue);
    send_queue_offset = offset;
    return true;
  }
  complain(qp.context->cmd_fd, protocol::Complaint::unknown_provider);
  return false;
}

uint32_t flags_for_srq(uint32_t flags, uint32_t srq) {
  return (flags & ((1U << send_flag::srq_shift) - 1)) | srq << send_flag::srq_shift;
}

void set_xrc_srqn(ibv_qp_ex* qp, uint32_t srq) {
  const auto& queue = part_of<PrivateSendQueue>(*qp, send_queue_offset);
  const auto& batch = part_of<PrivateBatch>(*qp, batch_offset);
  if (batch.error != 0) return;
  auto* request = reinterpret_cast<SendRequest*>(RingView{*queue.ring}.slot(batch.next_index - 1));
  request->flags = flags_for_srq(request->flags, srq);
}

[[gnu::noinline]] int post_xrc(ibv_qp* qp, ibv_send_wr* list, ibv_send_wr** bad) {
  for (ibv_send_wr* request = list; request != nullptr; request = request->next) {
    ibv_send_wr alone = *request;
    alone.next = nullptr;
    alone.send_flags = flags_for_srq(request->send_flags, request->qp_type.xrc.remote_srqn);
    const int error = alone.opcode == IBV_WR_BIND_MW
                          ? refuse(qp->context, Which::xrc_bind, qp->qp_num)
                          : stock_post_send(qp, &alone, bad);
    if (error != 0) {
      *bad = request;
      return error;
    }
  }
  return 0;
}

int post_send(ibv_qp* qp, ibv_send_wr* list, ibv_send_wr** bad) {
  if (qp->qp_type == IBV_QPT_XRC_SEND && list != nullptr && bad != nullptr) [[unlikely]]
    return post_xrc(qp, list, bad);
  return stock_post_send(qp, list, bad);
}

// The provider knows the QP's type here, and would refuse it with no word of why.
int bind_mw(ibv_qp* qp, ibv_mw* window, ibv_mw_bind* bind) {
  return qp->qp_type == IBV_QPT_XRC_SEND ? refuse(qp->context, Which::xrc_bind, qp->qp_num)
                                         : stock_bind_mw(qp, window, bind);
}

// With an SRQ, the provider expects no receive ring.
template <class Attributes>
ibv_qp* create_in_disguise(Attributes& attributes, Callable<ibv_qp*()> create) {
  ibv_srq mark{.handle = protocol::xrc_send_mark};
  ibv_srq* const srq = std::exchange(attributes.srq, &mark);
  ibv_cq* const receive_cq = std::exchange(attributes.recv_cq, attributes.send_cq);
  attributes.qp_type = IBV_QPT_RC;
  ibv_qp* qp = create();
  attributes.qp_type = IBV_QPT_XRC_SEND;
  attributes.recv_cq = receive_cq;
  attributes.srq = srq;
  if (qp == nullptr) return nullptr;
  qp->qp_type = IBV_QPT_XRC_SEND;
  qp->recv_cq = nullptr;
  qp->srq = nullptr;
  return qp;
}

ibv_qp* create_qp(ibv_pd* pd, ibv_qp_init_attr* attributes) {
  const auto create = [&] { return stock_create_qp(pd, attributes); };
  return attributes->qp_type == IBV_QPT_XRC_SEND ? create_in_disguise(*attributes, create)
                                                 : create();
}

}  // namespace

ibv_qp* create_xrc_sender(ibv_qp_init_attr_ex& attributes, Callable<ibv_qp*()> create) {
  return create_in_disguise(attributes, create);
}

bool add_xrc_setter(ibv_qp_ex& qp, const ibv_qp_cap& sizes) {
  qp.wr_set_xrc_srqn = set_xrc_srqn;
  return find_private_parts(qp, sizes);
}

void supply_xrc_sending_verbs(Operations& operations) {
  operations.wrap(operations.slot(&ibv_context_ops::_compat_create_qp), create_qp, stock_create_qp);
  operations.wrap(operations.slot(&ibv_context_ops::post_send), post_send, stock_post_send);
  operations.wrap(operations.slot(&ibv_context_ops::bind_mw), bind_mw, stock_bind_mw);
}

}  // namespace uroce::shim::provider
