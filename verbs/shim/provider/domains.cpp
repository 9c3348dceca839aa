// Thread domains, and parent domains, which the provider takes for plain PDs. Queues are memory
// that the daemon shares, so a parent domain's allocators are never called.
#include "verbs/shim/provider/commands.hpp"
#include "verbs/shim/provider/verbs.hpp"

namespace uroce::shim::provider {
namespace {

struct ThreadDomain : ibv_td {
  uint32_t handle;
};

ibv_td* alloc_td(ibv_context* context, ibv_td_init_attr* attributes) {
  Made<ThreadDomain> td;
  if (!td || ask(context, protocol::AllocTd{attributes->comp_mask}, &td->handle) != 0)
    return nullptr;
  td->context = context;
  return td.release();
}

int dealloc_td(ibv_td* td) {
  const int error = ask(td->context, protocol::DeallocTd{static_cast<ThreadDomain*>(td)->handle});
  if (!is_destroyed(error)) return error;
  std::free(td);
  return 0;
}

ibv_pd* alloc_parent_domain(ibv_context* context, ibv_parent_domain_init_attr* attributes) {
  const auto* td = static_cast<ThreadDomain*>(attributes->td);
  const protocol::AllocParentDomain request{
      attributes->pd != nullptr ? attributes->pd->handle : protocol::no_handle,
      td != nullptr ? td->handle : protocol::no_handle, attributes->comp_mask};
  Made<ibv_pd> parent;
  if (!parent || ask(context, request, &parent->handle) != 0) return nullptr;
  parent->context = context;
  return parent.release();
}

}  // namespace

void supply_domain_verbs(Operations& operations) {
  operations.supply(operations.slot(&verbs_context::alloc_td), alloc_td);
  operations.supply(operations.slot(&verbs_context::dealloc_td), dealloc_td);
  operations.supply(operations.slot(&verbs_context::alloc_parent_domain), alloc_parent_domain);
}

}  // namespace uroce::shim::provider
