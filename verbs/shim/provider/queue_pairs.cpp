// QPs. One that is destroyed or reset takes its completions with it, as on mlx5: programs free
// what those wr_ids point to, and go on polling the CQ for other QPs.
#include "verbs/shim/provider/verbs.hpp"

namespace uroce::shim::provider {
namespace {

Stock<ibv_qp*(ibv_context*, ibv_qp_init_attr_ex*)> stock_create_qp_ex;
Stock<int(ibv_qp*, ibv_qp_attr*, int)> stock_modify_qp;
Stock<int(ibv_qp*)> stock_destroy_qp;

// Where a QP's completions are. It outlasts the QP.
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
  ibv_qp* qp = stock_create_qp_ex(context, attributes);
  if (qp != nullptr && (attributes->comp_mask & IBV_QP_INIT_ATTR_SEND_OPS_FLAGS) != 0)
    mend_work_requests(*reinterpret_cast<ibv_qp_ex*>(qp));
  return qp;
}

int modify_qp(ibv_qp* qp, ibv_qp_attr* attributes, int mask) {
  const int error = stock_modify_qp(qp, attributes, mask);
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
}

}  // namespace uroce::shim::provider
