// The verbs that the shim supplies in front of the stock rxe provider, a file for each subject.
// To add one, write it in its subject's file and name its slot in that file's supply function.
#pragma once

#include "verbs/shim/provider/operations.hpp"

namespace uroce::shim::provider {

void supply_cq_verbs(Operations& operations);
void supply_qp_verbs(Operations& operations);

// Takes a QP's unread completions out of a CQ, and keeps the others in their order. The device
// must be making no more for that QP.
void remove_completions(ibv_cq* cq, uint32_t qpn);

// Mends the ibv_wr_* functions of a new QP that has them.
void mend_work_requests(ibv_qp_ex& qp);

}  // namespace uroce::shim::provider
