#include "transport/stall.hpp"

#include <cstring>
#include <utility>

namespace uroce::transport {
namespace {

Refusal failure_of(const mr::Errand& errand, int error) {
  const ErrandOrder& order = errand.order;
  if (!order.is_for_pages()) {
    const char* const meaning = strerrordesc_np(error);
    return {.reason = Reason::flush_failed,
            .field = meaning != nullptr ? meaning : "unknown error"};
  }
  return {.reason = Reason::page_unmapped,
          .actual = order.start,
          .field = order.kind == ErrandOrder::Kind::write_pages ? "writable" : "readable"};
}

}  // namespace

// Pages that were brought in and are missing again have gone again, so only a failure settles that.
[[gnu::cold, gnu::noinline]] Objection Stall::await(const mr::Errand& wanted, Psn psn,
                                                    QpContext& context, Burst& out) {
  const std::shared_ptr<mr::Errand> last = std::exchange(errand_, nullptr);
  if (last && last->error && last->order == wanted.order && psn == psn_) {
    if (*last->error != 0) return failure_of(wanted, *last->error);
    if (!wanted.order.is_for_pages()) return std::nullopt;
  }
  psn_ = psn;
  errand_ = std::make_shared<mr::Errand>(mr::Errand{wanted.order, wanted.runner, context.qp.qpn});
  wanted.runner->start(errand_);
  if (wanted.order.is_for_pages()) out.report(context.incident({Reason::page_faulted}));
  return std::nullopt;
}

}  // namespace uroce::transport
