// XRC's receiving side: domains, their SRQs, and XRC_RECV QPs. Such a QP has no ring, so the shim
// makes it, and the provider's verbs take it for one of their own whose rings are null.
#include "verbs/shim/provider/commands.hpp"
#include "verbs/shim/provider/verbs.hpp"

namespace uroce::shim::provider {
namespace {

struct Xrcd : ibv_xrcd {
  uint32_t handle;
};

Stock<ibv_srq*(ibv_pd*, ibv_srq_init_attr*)> stock_create_srq;
Stock<int(ibv_srq*)> stock_destroy_srq;

uint32_t handle_of(const ibv_xrcd* xrcd) {
  return xrcd != nullptr ? static_cast<const Xrcd*>(xrcd)->handle : protocol::no_handle;
}

bool has_all(uint32_t mask, uint32_t needed) { return (mask & needed) == needed; }

ibv_xrcd* open_xrcd(ibv_context* context, ibv_xrcd_init_attr* attributes) {
  const uint32_t mask = attributes->comp_mask;
  if (mask >= IBV_XRCD_INIT_ATTR_RESERVED) return refuse_to_make(context, Which::comp_mask, mask);
  if (!has_all(mask, IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS))
    return refuse_to_make(context, Which::missing_attribute, mask);
  const ib_uverbs_open_xrcd request{.fd = static_cast<uint32_t>(attributes->fd),
                                    .oflags = static_cast<uint32_t>(attributes->oflags)};
  Made<Xrcd> xrcd;
  if (!xrcd || ask(context, IB_USER_VERBS_CMD_OPEN_XRCD, request, &xrcd->handle) != 0)
    return nullptr;
  xrcd->context = context;
  return xrcd.release();
}

int close_xrcd(ibv_xrcd* xrcd) {
  const int error = ask(xrcd->context, IB_USER_VERBS_CMD_CLOSE_XRCD, handle_of(xrcd));
  if (!is_destroyed(error)) return error;
  std::free(xrcd);
  return 0;
}

// libibverbs fills these in only for the objects of its older verbs.
template <class Object>
void prepare_for_events(Object& object) {
  object.events_completed = 0;
  pthread_mutex_init(&object.mutex, nullptr);
  pthread_cond_init(&object.cond, nullptr);
}

ibv_srq* create_srq_ex(ibv_context* context, ibv_srq_init_attr_ex* attributes) {
  const uint32_t mask = attributes->comp_mask;
  const auto type = (mask & IBV_SRQ_INIT_ATTR_TYPE) != 0 ? attributes->srq_type : IBV_SRQT_BASIC;
  const bool is_xrc = type == IBV_SRQT_XRC;
  if (!is_xrc && type != IBV_SRQT_BASIC) return refuse_to_make(context, Which::srq_type, type);
  if (mask >= IBV_SRQ_INIT_ATTR_RESERVED) return refuse_to_make(context, Which::comp_mask, mask);
  if (!has_all(mask,
               IBV_SRQ_INIT_ATTR_PD | (is_xrc ? IBV_SRQ_INIT_ATTR_XRCD | IBV_SRQ_INIT_ATTR_CQ : 0)))
    return refuse_to_make(context, Which::missing_attribute, mask);
  ibv_srq_init_attr plain{attributes->srq_context, attributes->attr};
  ibv_srq* srq = stock_create_srq(attributes->pd, &plain);
  if (srq == nullptr) return nullptr;
  attributes->attr = plain.attr;
  srq->context = context;
  srq->srq_context = attributes->srq_context;
  srq->pd = attributes->pd;
  prepare_for_events(*srq);
  if (!is_xrc) return srq;
  const uint32_t cq = attributes->cq != nullptr ? attributes->cq->handle : protocol::no_handle;
  const int error =
      ask(context, protocol::JoinXrcDomain{srq->handle, handle_of(attributes->xrcd), cq});
  if (error == 0) return srq;
  stock_destroy_srq(srq);
  errno = error;
  return nullptr;
}

int get_srq_num(ibv_srq* srq, uint32_t* number) {
  return ask(srq->context, protocol::GetSrqNumber{srq->handle}, number);
}

template <class Request>
ibv_qp* make_receiving_qp(ibv_context* context, uint32_t code, Request& request, void* qp_context,
                          ibv_qp_state state) {
  Made<ibv_qp> qp;
  request.user_handle = reinterpret_cast<uint64_t>(qp.get());
  ib_uverbs_create_qp_resp response{};
  if (!qp || ask(context, code, request, &response) != 0) return nullptr;
  qp->context = context;
  qp->qp_context = qp_context;
  qp->handle = response.qp_handle;
  qp->qp_num = response.qpn;
  qp->state = state;
  qp->qp_type = IBV_QPT_XRC_RECV;
  prepare_for_events(*qp.get());
  return qp.release();
}

ibv_qp* open_qp(ibv_context* context, ibv_qp_open_attr* attributes) {
  const uint32_t mask = attributes->comp_mask;
  if (mask >= IBV_QP_OPEN_ATTR_RESERVED) return refuse_to_make(context, Which::comp_mask, mask);
  if (!has_all(mask, IBV_QP_OPEN_ATTR_NUM | IBV_QP_OPEN_ATTR_XRCD | IBV_QP_OPEN_ATTR_TYPE))
    return refuse_to_make(context, Which::missing_attribute, mask);
  ib_uverbs_open_qp request{.pd_handle = handle_of(attributes->xrcd),
                            .qpn = attributes->qp_num,
                            .qp_type = static_cast<uint8_t>(attributes->qp_type)};
  void* const qp_context =
      (mask & IBV_QP_OPEN_ATTR_CONTEXT) != 0 ? attributes->qp_context : nullptr;
  return make_receiving_qp(context, IB_USER_VERBS_CMD_OPEN_QP, request, qp_context,
                           IBV_QPS_UNKNOWN);
}

}  // namespace

ibv_qp* create_xrc_receiver(ibv_context* context, ibv_qp_init_attr_ex& attributes) {
  const uint32_t mask = attributes.comp_mask;
  if (!has_all(mask, IBV_QP_INIT_ATTR_XRCD))
    return refuse_to_make(context, Which::missing_attribute, mask);
  if ((mask & ~uint32_t{IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_XRCD}) != 0)
    return refuse_to_make(context, Which::xrc_receive_operations, mask);
  ib_uverbs_create_qp request{.pd_handle = handle_of(attributes.xrcd), .qp_type = IBV_QPT_XRC_RECV};
  ibv_qp* qp = make_receiving_qp(context, IB_USER_VERBS_CMD_CREATE_QP, request,
                                 attributes.qp_context, IBV_QPS_RESET);
  if (qp == nullptr) return nullptr;
  if (has_all(mask, IBV_QP_INIT_ATTR_PD)) qp->pd = attributes.pd;
  attributes.cap = {};
  return qp;
}

void supply_xrc_receiving_verbs(Operations& operations) {
  operations.supply(operations.slot(&verbs_context::open_xrcd), open_xrcd);
  operations.supply(operations.slot(&verbs_context::close_xrcd), close_xrcd);
  operations.supply(operations.slot(&verbs_context::create_srq_ex), create_srq_ex);
  operations.supply(operations.slot(&verbs_context::get_srq_num), get_srq_num);
  operations.supply(operations.slot(&verbs_context::open_qp), open_qp);
  operations.borrow(operations.slot(&ibv_context_ops::_compat_create_srq), stock_create_srq);
  operations.borrow(operations.slot(&ibv_context_ops::_compat_destroy_srq), stock_destroy_srq);
}

}  // namespace uroce::shim::provider
