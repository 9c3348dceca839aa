// Regions and windows.
#include "common/pages.hpp"
#include "verbs/uverbs/call.hpp"

namespace uroce::verbs {
namespace {

using transport::Engine;

void check_registration(const ib_uverbs_reg_mr& request, protocol::Note note) {
  constexpr Access hints = 1U << 7 | 0x3ffU << 20;  // Huge pages, and the optional flags.
  constexpr Access known = rights::local_write | rights::remote | rights::bind |
                           rights::zero_based | rights::on_demand | hints;
  const Access access = request.access_flags;
  const bool writable = (access & rights::local_write) != 0;
  require((access & ~known) == 0, "ibv_reg_mr: access", access);
  require(writable || (access & (rights::remote_write | rights::remote_atomic)) == 0,
          "ibv_reg_mr: remote write and atomic need IBV_ACCESS_LOCAL_WRITE, and access", access);
  // Linux counts pages, so no bytes will do if they are within one.
  const uint64_t page = page_bytes();
  require(request.length == 0 ? request.start % page != 0
                              : request.length <= UINT64_MAX - request.start &&
                                    request.length - 1 <= UINT64_MAX - request.hca_va,
          "ibv_reg_mr: length", request.length);
  require((request.start ^ request.hca_va) % page == 0,
          "ibv_reg_mr_iova: iova must have addr's offset in its page, and", request.hca_va);
  if ((note.value & protocol::Note::unusable) != 0) {
    throw Refused(EFAULT, Refusal{Reason::verb_bad_memory, 0, request.start, request.length,
                                  writable ? "mapped and writable" : "mapped and readable"});
  }
}

// It has no key yet.
std::unique_ptr<InDomain<mr::Region>> region_for(Context& context, ProtectionDomain& domain,
                                                 const ib_uverbs_reg_mr& request) {
  const Access access = request.access_flags;
  mr::Memory* memory = &context.space;
  if ((access & rights::on_demand) != 0) memory = &context.on_demand;
  auto made = std::make_unique<InDomain<mr::Region>>(domain);
  static_cast<mr::Grant&>(made->value) = {
      .pd = domain.pd,
      .access = access,
      .iova = (access & rights::zero_based) != 0 ? 0 : request.hca_va,
      .length = request.length,
      .place = {memory, request.start}};
  if ((access & rights::flush_persistent) != 0) made->value.persister = &context.errands;
  return made;
}

// These two run on the lcore.
void add_to_keys(const Call& call, mr::Region& region) {
  if ((call.note.value & protocol::Note::all_private) == 0 &&
      (region.access & (rights::remote_atomic | rights::bind)) != 0) {
    call.context.memory->expect_shared_words();
  }
  call.context.keys.add(region);
}

void remove_from_keys(Context& context, const mr::Region& region) {
  context.keys.remove(region);
  if (region.altered) context.altered_runs -= region.altered->runs();
}

}  // namespace

Job reg_mr(Call& call) {
  Context& context = call.context;
  const auto& request = call.request<ib_uverbs_reg_mr>();
  ProtectionDomain& domain = context.pds.at(request.pd_handle, "ibv_reg_mr: pd");
  check_registration(request, call.note);
  const uint32_t handle = context.regions.next();
  mr::Region& region = context.regions.add(region_for(context, domain, request)).value;
  region.key = context.claim_key();
  co_await call.on_lcore([&](Engine&) { add_to_keys(call, region); });
  call.respond(handle, region.key, region.key);
}

// The shim fills in the address, length and rights that stay, too. The key stays, and the region is
// swapped between two passes, so no request finds it missing.
Job rereg_mr(Call& call) {
  namespace rereg = protocol::rereg;
  Context& context = call.context;
  const auto& request = call.request<ib_uverbs_rereg_mr>();
  InDomain<mr::Region>& old = context.regions.at(request.mr_handle, "ibv_rereg_mr: the handle");
  require(old.value.place.memory != &context.null_memory,
          "ibv_rereg_mr: it is the null region, whose handle", request.mr_handle);
  require(request.flags != 0, "ibv_rereg_mr: flags", request.flags);
  ProtectionDomain& domain = (request.flags & rereg::pd) != 0
                                 ? context.pds.at(request.pd_handle, "ibv_rereg_mr: pd")
                                 : *old.domain.get();
  const bool keeps_pages = (request.flags & rereg::new_pages) == 0;
  const bool keeps_iova =
      (request.flags & rereg::translation) == 0 && (old.value.access & rights::zero_based) == 0;
  auto made = [&] {
    const ib_uverbs_reg_mr wanted{.start = request.start,
                                  .length = request.length,
                                  .hca_va = keeps_iova ? old.value.iova : request.hca_va,
                                  .access_flags = request.access_flags};
    check_registration(wanted, call.note);
    return region_for(context, domain, wanted);
  }();
  mr::Region& region = made->value;
  region.key = old.value.key;
  uint32_t windows = 0;
  co_await call.on_lcore([&](Engine&) {
    windows = old.value.windows;
    if (windows != 0) return;
    if (keeps_pages) region.altered = std::move(old.value.altered);
    remove_from_keys(context, old.value);
    add_to_keys(call, region);
  });
  if (windows != 0) throw Refused::busy("ibv_rereg_mr: the region", windows);
  call.respond(region.key, region.key);
  context.regions.replace(request.mr_handle, std::move(made));
}

Job alloc_null_mr(Call& call) {
  Context& context = call.context;
  ProtectionDomain& domain =
      context.pds.at(call.request<protocol::AllocNullMr>().pd, "ibv_alloc_null_mr: pd");
  const uint32_t handle = context.regions.next();
  mr::Region& region = context.regions.add(std::make_unique<InDomain<mr::Region>>(domain)).value;
  static_cast<mr::Grant&>(region) = {.key = context.claim_key(),
                                     .pd = domain.pd,
                                     .access = rights::local_write,
                                     .length = UINT64_MAX,
                                     .place = {&context.null_memory, 0}};
  co_await call.on_lcore([&](Engine&) { context.keys.add(region); });
  call.respond(handle, region.key, region.key);
}

Job dereg_mr(Call& call) {
  Context& context = call.context;
  const auto handle = call.request<uint32_t>();
  mr::Region& region = context.regions.doomed(handle, "ibv_dereg_mr: the handle").value;
  uint32_t windows = 0;
  co_await call.on_lcore([&](Engine&) {
    windows = region.windows;
    if (windows == 0) remove_from_keys(context, region);
  });
  if (windows != 0) throw Refused::busy("ibv_dereg_mr: the region", windows);
  context.release_key(region.key);
  context.regions.erase(handle);
}

Job alloc_mw(Call& call) {
  Context& context = call.context;
  const auto& request = call.request<ib_uverbs_alloc_mw>();
  ProtectionDomain& domain = context.pds.at(request.pd_handle, "ibv_alloc_mw: pd");
  require(request.mw_type == 1 || request.mw_type == 2, "ibv_alloc_mw: type", request.mw_type);
  const uint32_t handle = context.windows.next();
  mr::MemoryWindow& window =
      context.windows.add(std::make_unique<InDomain<mr::MemoryWindow>>(domain)).value;
  window.key = context.claim_key();
  window.pd = domain.pd;
  window.type = static_cast<mr::MemoryWindow::Type>(request.mw_type);
  call.respond(handle, window.key);
  co_await call.on_lcore([&](Engine&) { context.keys.add(window); });
}

Job dealloc_mw(Call& call) {
  Context& context = call.context;
  const auto handle = call.request<uint32_t>();
  mr::MemoryWindow& window = context.windows.doomed(handle, "ibv_dealloc_mw: the handle").value;
  co_await call.on_lcore([&](Engine&) { context.keys.remove(window); });
  context.release_key(window.key);
  context.windows.erase(handle);
}

}  // namespace uroce::verbs
