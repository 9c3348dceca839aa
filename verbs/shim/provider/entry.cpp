// The way in: a provider calls verbs_set_ops() for each context that it opens.
#include <dlfcn.h>

#include <cerrno>

#include "verbs/shim/file.hpp"
#include "verbs/shim/provider/verbs.hpp"

extern "C" [[gnu::visibility("default")]] uroce::shim::provider::SetOps verbs_set_ops;

namespace uroce::shim::provider {
namespace {

Dl_info library_of(const void* address) {
  Dl_info library{};
  return dladdr(address, &library) != 0 ? library : Dl_info{};
}

SetOps* set_ops_in(const char* path) {
  auto* found = reinterpret_cast<SetOps*>(symbol_in(path, "verbs_set_ops"));
  return found != verbs_set_ops ? found : nullptr;
}

// RTLD_NEXT alone would miss a libibverbs that the program has loaded with dlopen().
SetOps* real_set_ops(const Dl_info& caller) {
  if (SetOps* found = set_ops_in(caller.dli_fname)) return found;
  if (SetOps* found = set_ops_in("libibverbs.so.1")) return found;
  return reinterpret_cast<SetOps*>(dlsym(RTLD_NEXT, "verbs_set_ops"));
}

// Our verbs keep the functions of one provider, so a second copy of it goes without them.
bool is_first_provider(const void* table) {
  static std::atomic<const void*> first = nullptr;
  const void* known = nullptr;
  return first.compare_exchange_strong(known, table) || known == table;
}

bool supply_verbs(SetOps& set_ops, ibv_context& context, const void* const* table) {
  if (!is_first_provider(table)) return false;
  Operations operations(set_ops, context, table);
  for (const auto supply :
       {supply_device_verbs, supply_domain_verbs, supply_region_verbs, supply_device_memory_verbs,
        supply_cq_verbs, supply_qp_verbs, supply_xrc_sending_verbs, supply_xrc_receiving_verbs}) {
    supply(operations);
  }
  return operations.install();
}

void set_and_extend(void* extended_context, const void* const* table) {
  const Dl_info caller = library_of(table);
  SetOps* set_ops = real_set_ops(caller);
  if (set_ops == nullptr) return;
  set_ops(extended_context, table);
  // libibverbs comes here first, with defaults of its own.
  if (caller.dli_fbase == library_of(reinterpret_cast<void*>(set_ops)).dli_fbase) return;
  ibv_context* context = context_within(extended_context);
  if (context == nullptr || peek(context->cmd_fd) == nullptr) return;
  if (!supply_verbs(*set_ops, *context, table))
    complain(context->cmd_fd, protocol::Complaint::unknown_provider);
}

}  // namespace
}  // namespace uroce::shim::provider

void verbs_set_ops(void* extended_context, const void* const* table) {
  const int saved = errno;
  uroce::shim::provider::set_and_extend(extended_context, table);
  errno = saved;
}
