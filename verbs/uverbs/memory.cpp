// Protection domains, regions and windows.
#include "verbs/uverbs/call.hpp"

namespace uroce::verbs {
namespace {

using transport::Engine;

void check_registration(const ib_uverbs_reg_mr& request, bool unusable) {
  constexpr Access on_demand = 1U << 6;
  constexpr Access hints = 1U << 7 | 0x3ffU << 20;  // Huge pages, and the optional flags.
  constexpr Access known =
      rights::local_write | rights::remote | rights::bind | rights::zero_based | hints;
  const Access access = request.access_flags;
  const bool writable = (access & rights::local_write) != 0;
  if ((access & on_demand) != 0)
    throw Refused::unsupported("ibv_reg_mr: IBV_ACCESS_ON_DEMAND in access", access);
  require((access & ~known) == 0, "ibv_reg_mr: access", access);
  require(writable || (access & (rights::remote_write | rights::remote_atomic)) == 0,
          "ibv_reg_mr: remote write and atomic need IBV_ACCESS_LOCAL_WRITE, and access", access);
  // Linux counts pages, so no bytes will do if they are within one.
  const auto page = static_cast<uint64_t>(getpagesize());
  require(request.length == 0 ? request.start % page != 0
                              : request.length <= UINT64_MAX - request.start &&
                                    request.length - 1 <= UINT64_MAX - request.hca_va,
          "ibv_reg_mr: length", request.length);
  require((request.start ^ request.hca_va) % page == 0,
          "ibv_reg_mr_iova: iova must have addr's offset in its page, and", request.hca_va);
  if (unusable) {
    throw Refused(EFAULT, Refusal{Reason::verb_bad_memory, 0, request.start, request.length,
                                  writable ? "mapped and writable" : "mapped and readable"});
  }
}

const char* name_of(protocol::AlterPages::ReleasedBy call) {
  using enum protocol::AlterPages::ReleasedBy;
  switch (call) {
    case nothing: return nullptr;
    case munmap: return "munmap";
    case mmap: return "mmap and MAP_FIXED";
    case mremap: return "mremap";
    case madvise: return "madvise";
    case shmdt: return "shmdt";
    case shmat: return "shmat and SHM_REMAP";
    case remap_file_pages: return "remap_file_pages";
    case brk: return "brk";
    case free: return "free";
    case realloc: return "realloc";
    case malloc_trim: return "malloc_trim";
    case dlclose: return "dlclose";
    case thread_exit: return "the end of the thread whose stack it was";
    case unseen_call: break;
  }
  return "a call that the shim did not see";
}

// On the lcore. Past the limit, the region loses all its pages.
void alter(Context& context, mr::Region& region, const protocol::AlterPages::Run& run) {
  if (!region.altered) region.altered = std::make_unique<mr::AlteredPages>(*context.memory);
  context.altered_runs -= region.altered->runs();
  region.altered->set(run.start, run.end, {name_of(run.released_by), run.shift});
  if (context.altered_runs + region.altered->runs() > limits::altered_runs)
    region.altered->set(0, UINT64_MAX, {"more scattered calls than the daemon keeps apart"});
  context.altered_runs += region.altered->runs();
}

}  // namespace

Job alloc_pd(Call& call) {
  auto& pds = call.context.pds;
  call.respond(raw(pds.add(std::make_unique<ProtectionDomain>(pds.next())).pd));
  co_return;
}

Job dealloc_pd(Call& call) {
  const auto handle = call.request<uint32_t>();
  const uint32_t users = call.context.pds.doomed(handle, "ibv_dealloc_pd: the handle").users;
  if (users != 0) throw Refused::busy("ibv_dealloc_pd: the protection domain", users);
  call.context.pds.erase(handle);
  co_return;
}

Job reg_mr(Call& call) {
  Context& context = call.context;
  const auto& request = call.request<ib_uverbs_reg_mr>();
  ProtectionDomain& domain = context.pds.at(request.pd_handle, "ibv_reg_mr: pd");
  check_registration(request, (call.note.value & protocol::Note::unusable) != 0);
  const uint32_t handle = context.regions.next();
  mr::Region& region = context.regions.add(std::make_unique<InDomain<mr::Region>>(domain)).value;
  const uint64_t iova = (request.access_flags & rights::zero_based) != 0 ? 0 : request.hca_va;
  static_cast<mr::Grant&>(region) = {context.claim_key(),  domain.pd,
                                     request.access_flags, iova,
                                     request.length,       {context.memory.get(), request.start}};
  const bool has_shared_words = (call.note.value & protocol::Note::all_private) == 0 &&
                                (region.access & (rights::remote_atomic | rights::bind)) != 0;
  co_await call.on_lcore([&](Engine&) {
    if (has_shared_words) context.memory->expect_shared_words();
    context.keys.add(region);
  });
  call.respond(handle, region.key, region.key);
}

Job dereg_mr(Call& call) {
  Context& context = call.context;
  const auto handle = call.request<uint32_t>();
  mr::Region& region = context.regions.doomed(handle, "ibv_dereg_mr: the handle").value;
  uint32_t windows = 0;
  co_await call.on_lcore([&](Engine&) {
    windows = region.windows;
    if (windows != 0) return;
    context.keys.remove(region);
    if (region.altered) context.altered_runs -= region.altered->runs();
  });
  if (windows != 0) throw Refused::busy("ibv_dereg_mr: the region", windows);
  context.release_key(region.key);
  context.regions.erase(handle);
}

Job alter_pages(Call& call) {
  Context& context = call.context;
  const auto& request = call.request<protocol::AlterPages>();
  require_at_most(protocol::AlterPages::most, "The number of altered runs", request.count);
  std::array<mr::Region*, protocol::AlterPages::most> regions{};
  for (size_t i = 0; i < request.count; ++i)
    regions[i] = &context.regions.at(request.runs[i].region, "The altered region's handle").value;
  co_await call.on_lcore([&](Engine&) {
    for (size_t i = 0; i < request.count; ++i) alter(context, *regions[i], request.runs[i]);
  });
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
