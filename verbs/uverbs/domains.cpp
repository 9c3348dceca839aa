// Protection domains, and the parent and thread domains that stand in front of them.
#include "verbs/uverbs/call.hpp"

namespace uroce::verbs {

Job alloc_pd(Call& call) {
  auto& pds = call.context.pds;
  call.respond(raw(pds.add(std::make_unique<ProtectionDomain>(pds.next())).pd));
  co_return;
}

Job dealloc_pd(Call& call) {
  const auto handle = call.request<uint32_t>();
  const ProtectionDomain& domain = call.context.pds.doomed(handle, "ibv_dealloc_pd: the handle");
  if (domain.users != 0) throw Refused::busy("ibv_dealloc_pd: the protection domain", domain.users);
  for (Shared* part : domain.parts) --part->users;
  call.context.pds.erase(handle);
  co_return;
}

// It is one more handle for the same protection.
Job alloc_parent_domain(Call& call) {
  constexpr uint32_t allocators_and_their_context = 3;
  Context& context = call.context;
  const auto& request = call.request<protocol::AllocParentDomain>();
  require((request.comp_mask & ~allocators_and_their_context) == 0,
          "ibv_alloc_parent_domain: comp_mask", request.comp_mask);
  ProtectionDomain& base = context.pds.at(request.pd, "ibv_alloc_parent_domain: pd");
  auto made = std::make_unique<ProtectionDomain>(raw(base.pd));
  made->parts = {&base};
  if (request.td != protocol::no_handle)
    made->parts.push_back(&context.thread_domains.at(request.td, "ibv_alloc_parent_domain: td"));
  const uint32_t handle = context.pds.next();
  for (Shared* part : context.pds.add(std::move(made)).parts) ++part->users;
  call.respond(handle);
  co_return;
}

Job alloc_td(Call& call) {
  const uint32_t mask = call.request<protocol::AllocTd>().comp_mask;
  require(mask == 0, "ibv_alloc_td: comp_mask", mask);
  const uint32_t handle = call.context.thread_domains.next();
  call.context.thread_domains.add(std::make_unique<Shared>());
  call.respond(handle);
  co_return;
}

Job dealloc_td(Call& call) {
  const uint32_t handle = call.request<protocol::DeallocTd>().td;
  const uint32_t users =
      call.context.thread_domains.doomed(handle, "ibv_dealloc_td: the handle").users;
  if (users != 0) throw Refused::busy("ibv_dealloc_td: the thread domain", users);
  call.context.thread_domains.erase(handle);
  co_return;
}

}  // namespace uroce::verbs
