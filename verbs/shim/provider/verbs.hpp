// The verbs that the shim supplies in front of the stock rxe provider, a file for each subject.
// To add one, write it in its subject's file and name its slot in that file's supply function.
#pragma once

#include "verbs/shim/libc.hpp"
#include "verbs/shim/provider/operations.hpp"

namespace uroce::shim::provider {

void supply_device_verbs(Operations& operations);
void supply_domain_verbs(Operations& operations);
void supply_region_verbs(Operations& operations);
void supply_device_memory_verbs(Operations& operations);
void supply_cq_verbs(Operations& operations);
void supply_qp_verbs(Operations& operations);
void supply_xrc_sending_verbs(Operations& operations);
void supply_xrc_receiving_verbs(Operations& operations);

// Takes a QP's unread completions out of a CQ, and keeps the others in their order. The device
// must be making no more for that QP.
void remove_completions(ibv_cq* cq, uint32_t qpn);

// Mends the ibv_wr_* functions of a new QP that has them.
void mend_work_requests(ibv_qp_ex& qp);

ibv_qp* create_xrc_receiver(ibv_context* context, ibv_qp_init_attr_ex& attributes);
// `create` gives the provider those attributes.
ibv_qp* create_xrc_sender(ibv_qp_init_attr_ex& attributes, Callable<ibv_qp*()> create);
// For a new XRC_SEND QP that has the ibv_wr_* functions. False if the provider is not as expected.
bool add_xrc_setter(ibv_qp_ex& qp, const ibv_qp_cap& sizes);

}  // namespace uroce::shim::provider
