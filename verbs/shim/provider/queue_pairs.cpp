// QPs: their life, their rate limit, ECE, and the order of their writes.
#include "verbs/shim/provider/commands.hpp"
#include "verbs/shim/provider/verbs.hpp"

namespace uroce::shim::provider {
namespace {

Stock<ibv_qp*(ibv_context*, ibv_qp_init_attr_ex*)> stock_create_qp_ex;
Stock<int(ibv_qp*, ibv_qp_attr*, int)> stock_modify_qp;
Stock<int(ibv_qp*)> stock_destroy_qp;

// Where a QP's completions are. One that is destroyed or reset takes them with it, as on mlx5:
// programs free what those wr_ids point to, and go on polling the CQ for other QPs.
struct Completions {
  explicit Completions(const ibv_qp& qp)
      : sends(qp.send_cq), receives(qp.recv_cq), qpn(qp.qp_num) {}

  // A receive from an SRQ left its ring when it was taken, so there is no room to give back.
  void remove() const {
    remove_completions(receives, qpn);
    if (sends != receives) remove_completions(sends, qpn);
  }

  ibv_cq* sends;
  ibv_cq* receives;
  uint32_t qpn;
};

ibv_qp* create_qp_ex(ibv_context* context, ibv_qp_init_attr_ex* attributes) {
  if (attributes->qp_type == IBV_QPT_XRC_RECV) return create_xrc_receiver(context, *attributes);
  const bool is_xrc = attributes->qp_type == IBV_QPT_XRC_SEND;
  const auto create = [&] { return stock_create_qp_ex(context, attributes); };
  ibv_qp* qp = is_xrc ? create_xrc_sender(*attributes, create) : create();
  if (qp == nullptr || (attributes->comp_mask & IBV_QP_INIT_ATTR_SEND_OPS_FLAGS) == 0) return qp;
  auto& extended = *reinterpret_cast<ibv_qp_ex*>(qp);
  mend_work_requests(extended);
  if (!is_xrc || add_xrc_setter(extended, attributes->cap)) return qp;
  stock_destroy_qp(qp);
  errno = EOPNOTSUPP;
  return nullptr;
}

int check_rate(const ibv_qp* qp, uint32_t rate) {
  if (rate > limits::most_rate_limit) return refuse(qp->context, Which::rate_too_high, rate);
  if (rate != 0 && rate < limits::least_rate_limit)
    return refuse(qp->context, Which::rate_too_low, rate);
  return 0;
}

int modify_qp_rate_limit(ibv_qp* qp, ibv_qp_rate_limit_attr* attributes) {
  if (attributes->comp_mask != 0)
    return refuse(qp->context, Which::comp_mask, attributes->comp_mask);
  if (const int error = check_rate(qp, attributes->rate_limit)) return error;
  return ask(qp->context, protocol::LimitRate{qp->handle, attributes->rate_limit});
}

// The device has no option to agree on, so every offer comes down to none.
int query_ece(ibv_qp* /*qp*/, ibv_ece* ece) {
  *ece = {.vendor_id = protocol::vendor_id};
  return 0;
}

int set_ece(ibv_qp* qp, ibv_ece* ece) {
  if (ece->comp_mask != 0) return refuse(qp->context, Which::comp_mask, ece->comp_mask);
  ece->options = 0;
  return 0;
}

// Order costs speed, so a QP keeps it from when its program asks.
int query_qp_data_in_order(ibv_qp* qp, ibv_wr_opcode opcode, uint32_t /*flags*/) {
  const bool places_data = opcode <= IBV_WR_RDMA_READ || opcode == IBV_WR_SEND_WITH_INV;
  return places_data && ask(qp->context, protocol::OrderWrites{qp->handle}) == 0 ? 1 : 0;
}

int modify_qp(ibv_qp* qp, ibv_qp_attr* attributes, int mask) {
  const bool limits_rate = (mask & IBV_QP_RATE_LIMIT) != 0;
  int error = limits_rate ? check_rate(qp, attributes->rate_limit) : 0;
  if (error == 0) error = stock_modify_qp(qp, attributes, mask & ~IBV_QP_RATE_LIMIT);
  if (error == 0 && limits_rate)
    error = ask(qp->context, protocol::LimitRate{qp->handle, attributes->rate_limit});
  if (error == 0 && (mask & IBV_QP_STATE) != 0 && attributes->qp_state == IBV_QPS_RESET)
    Completions(*qp).remove();
  return error;
}

int destroy_qp(ibv_qp* qp) {
  const Completions completions(*qp);
  const int error = stock_destroy_qp(qp);
  if (error == 0) completions.remove();
  return error;
}

}  // namespace

void supply_qp_verbs(Operations& operations) {
  operations.wrap(operations.slot(&verbs_context::create_qp_ex), create_qp_ex, stock_create_qp_ex);
  operations.wrap(operations.slot(&ibv_context_ops::_compat_modify_qp), modify_qp, stock_modify_qp);
  operations.wrap(operations.slot(&ibv_context_ops::_compat_destroy_qp), destroy_qp,
                  stock_destroy_qp);
  operations.supply(operations.slot(&verbs_context::modify_qp_rate_limit), modify_qp_rate_limit);
  operations.supply(operations.slot_of_ece_verb("ibv_query_ece"), query_ece);
  operations.supply(operations.slot_of_ece_verb("ibv_set_ece"), set_ece);
  operations.supply(
      Operations::only_slot_between(operations.slot(&ibv_context_ops::_compat_query_qp),
                                    operations.slot(&verbs_context::query_rt_values)),
      query_qp_data_in_order);
}

}  // namespace uroce::shim::provider
