// Re-registration, the null region, and advice for on-demand regions.
#include "verbs/shim/pins/layout.hpp"
#include "verbs/shim/pins/paging.hpp"
#include "verbs/shim/provider/region.hpp"
#include "verbs/shim/provider/verbs.hpp"

namespace uroce::shim::provider {
namespace {

Stock<int(Region*)> stock_dereg_mr;

int dereg_mr(Region* region) {
  std::atomic<uint32_t>* const users = region->kind == Region::Kind::without_pages
                                           ? static_cast<OwnRegion*>(region)->users
                                           : nullptr;
  const int error = stock_dereg_mr(region);
  if (error == 0 && users != nullptr) --*users;
  return error;
}

int rereg_mr(Region* region, int flags, ibv_pd* pd, void* address, size_t length, int access) {
  const bool moves = (flags & IBV_REREG_MR_CHANGE_TRANSLATION) != 0;
  const auto start = reinterpret_cast<uint64_t>(moves ? address : region->addr);
  const Access rights =
      (flags & IBV_REREG_MR_CHANGE_ACCESS) != 0 ? static_cast<Access>(access) : region->access;
  if (((rights ^ region->access) & rights::on_demand) != 0) flags |= protocol::rereg::paging;
  const bool has_pd =
      (flags & IBV_REREG_MR_CHANGE_PD) != 0 && pd != nullptr && pd->context == region->context;
  const ib_uverbs_rereg_mr request{.mr_handle = region->handle,
                                   .flags = static_cast<uint32_t>(flags),
                                   .start = start,
                                   .length = moves ? length : region->length,
                                   .hca_va = start,
                                   .pd_handle = has_pd ? pd->handle : protocol::no_handle,
                                   .access_flags = rights};
  const int error = ask(region->context, IB_USER_VERBS_CMD_REREG_MR, request);
  if (error == 0) region->access = rights;
  return error;
}

ibv_mr* alloc_null_mr(ibv_pd* pd) {
  return make_region(pd, protocol::AllocNullMr::command, protocol::AllocNullMr{pd->handle},
                     SIZE_MAX);
}

int prefetch(File& file, Span span, bool to_write) {
  const auto kind = to_write ? ErrandOrder::Kind::write_pages : ErrandOrder::Kind::read_pages;
  if (span.empty()) return 0;
  return bring_in(file, {kind, span.start, span.end, span.end}, protocol::FinishErrand::no_errand);
}

void prefetch_present(File& file, Span span) {
  Span run;
  PageMap().each_page(span, [&](uint64_t page, uint64_t bits) {
    if ((bits & PageMap::present) == 0) return;
    if (page != run.end) prefetch(file, std::exchange(run, {page, page}), false);
    run.end += page_bytes();
  });
  prefetch(file, run, false);
}

int advise_mr(ibv_pd* pd, ibv_advise_mr_advice advice, uint32_t flags, ibv_sge* sges,
              uint32_t count) {
  const ibv_context* context = pd->context;
  const bool faults = advice != IBV_ADVISE_MR_ADVICE_PREFETCH_NO_FAULT;
  const bool to_write = advice == IBV_ADVISE_MR_ADVICE_PREFETCH_WRITE;
  if (faults && !to_write && advice != IBV_ADVISE_MR_ADVICE_PREFETCH)
    return refuse(context, Which::advice, advice);
  if ((flags & ~uint32_t{IBV_ADVISE_MR_FLAG_FLUSH}) != 0)
    return refuse(context, Which::advice_flags, flags);
  protocol::Advise request{pd->handle, to_write, faults && flags == 0};
  for (; count != 0; count -= request.count, sges += request.count) {
    request.count = std::min(count, limits::sges);
    std::memcpy(request.sges, sges, request.count * sizeof *sges);
    protocol::Advise::Addresses addresses{};
    if (const int error = ask(context, request, &addresses)) return error;
    for (uint32_t i = 0; i < request.count && request.starts_errands == 0; ++i) {
      File& file = *peek(context->cmd_fd);
      const Span span = Span::around(addresses[i], sges[i].length);
      if (!faults) {
        prefetch_present(file, span);
      } else if (prefetch(file, span, to_write) != 0) {
        return refuse(context, Which::advice_pages, addresses[i]);
      }
    }
  }
  return 0;
}

}  // namespace

void supply_region_verbs(Operations& operations) {
  operations.wrap(operations.slot(&ibv_context_ops::_compat_dereg_mr), dereg_mr, stock_dereg_mr);
  operations.supply(operations.slot(&ibv_context_ops::_compat_rereg_mr), rereg_mr);
  operations.supply(operations.slot(&verbs_context::alloc_null_mr), alloc_null_mr);
  operations.supply(operations.slot(&verbs_context::advise_mr), advise_mr);
}

}  // namespace uroce::shim::provider
