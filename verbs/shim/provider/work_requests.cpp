// Inline data in ibv_wr_*. On a NIC the setter alone decides whether a request's data is inline.
#include <cstring>

#include "common/limits.hpp"
#include "common/rings.hpp"
#include "verbs/shim/provider/verbs.hpp"

namespace uroce::shim::provider {
namespace {

// SGEs and inline bytes share a slot, so no QP takes more than this.
static_assert(limits::sges * sizeof(Sge) <= limits::inline_bytes);

// Before rdma-core 64, the provider's own function gives every list a length of 0.
void set_inline_data_list(ibv_qp_ex* qp, size_t count, const ibv_data_buf* buffers) {
  char gathered[limits::inline_bytes];
  size_t length = 0;
  for (const ibv_data_buf* buffer = buffers; buffer != buffers + count; ++buffer) {
    // The provider fails the batch for such a length, and copies nothing.
    if (buffer->length > sizeof gathered - length)
      return qp->wr_set_inline_data(qp, gathered, SIZE_MAX);
    if (buffer->length != 0) std::memcpy(gathered + length, buffer->addr, buffer->length);
    length += buffer->length;
  }
  qp->wr_set_inline_data(qp, gathered, length);
}

// The provider copies IBV_SEND_INLINE from wr_flags to the WQE, where it would make the SGEs of
// ibv_wr_set_sge pass for the data. The daemon knows inline data by its having no SGEs.
template <auto Builder, class... Arguments>
void hide_inline_flag(ibv_qp_ex& qp, void (*builder)(ibv_qp_ex*, Arguments...)) {
  static Stock<void(ibv_qp_ex*, Arguments...)> stock;
  if (builder == nullptr) return;
  stock.keep(builder);
  qp.*Builder = [](ibv_qp_ex* on, Arguments... arguments) {
    const unsigned flags = on->wr_flags;
    on->wr_flags = flags & ~unsigned{IBV_SEND_INLINE};
    stock(on, arguments...);
    on->wr_flags = flags;
  };
}

template <auto... Builders>
void hide_inline_flag_from(ibv_qp_ex& qp) {
  (hide_inline_flag<Builders>(qp, qp.*Builders), ...);
}

}  // namespace

void mend_work_requests(ibv_qp_ex& qp) {
  qp.wr_set_inline_data_list = set_inline_data_list;
  hide_inline_flag_from<&ibv_qp_ex::wr_send, &ibv_qp_ex::wr_send_imm, &ibv_qp_ex::wr_send_inv,
                        &ibv_qp_ex::wr_rdma_write, &ibv_qp_ex::wr_rdma_write_imm>(qp);
}

}  // namespace uroce::shim::provider
