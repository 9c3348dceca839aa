// What the shim says of the program's pages: which have gone or moved, and which have come.
#include "verbs/uverbs/call.hpp"

namespace uroce::verbs {
namespace {

using transport::Engine;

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
  if (!region.altered) region.altered = std::make_unique<mr::AlteredPages>(context.space);
  context.altered_runs -= region.altered->runs();
  region.altered->set(run.start, run.end, {name_of(run.released_by), run.shift});
  if (context.altered_runs + region.altered->runs() > limits::altered_runs)
    region.altered->set(0, UINT64_MAX, {"more scattered calls than the daemon keeps apart"});
  context.altered_runs += region.altered->runs();
}

}  // namespace

Job alter_pages(Call& call) {
  using protocol::AlterPages;
  Context& context = call.context;
  const auto& request = call.request<AlterPages>();
  require_at_most(AlterPages::most, "The number of altered runs", request.count);
  std::array<mr::Region*, AlterPages::most> regions{};
  for (size_t i = 0; i < request.count; ++i) {
    if (const uint32_t handle = request.runs[i].region; handle != AlterPages::on_demand)
      regions[i] = &context.regions.at(handle, "The altered region's handle").value;
  }
  co_await call.on_lcore([&](Engine&) {
    for (size_t i = 0; i < request.count; ++i) {
      const AlterPages::Run& run = request.runs[i];
      regions[i] ? alter(context, *regions[i], run) : context.on_demand.remove(run.start, run.end);
    }
  });
}

Job advise_mr(Call& call) {
  Context& context = call.context;
  const auto& request = call.request<protocol::Advise>();
  const Pd pd = context.pds.at(request.pd, "ibv_advise_mr: pd").pd;
  require_at_most(limits::sges, "The number of advised ranges", request.count);
  const auto direction = request.to_write != 0 ? mr::Direction::write : mr::Direction::read;
  protocol::Advise::Addresses addresses{};
  std::optional<Refused> refused;
  co_await call.on_lcore([&](Engine&) {
    for (size_t i = 0; i < request.count && !refused; ++i) {
      const Sge& sge = request.sges[i];
      mr::Place place;
      if (const auto refusal = context.keys.check_local(
              sge, 0, sge.length, pd, request.to_write != 0 ? rights::local_write : 0, place)) {
        refused.emplace(EFAULT, refusal);
      } else if (!place.memory->is_on_demand()) {
        refused = Refused::invalid("ibv_advise_mr: the region is not on demand, and its lkey",
                                   raw(sge.lkey));
      } else if (request.starts_errands == 0) {
        addresses[i] = place.address;
      } else if (const auto errand = mr::missing_pages(place, sge.length, 0, direction)) {
        context.errands.suggest(errand->order);
      }
    }
  });
  if (refused) throw Refused(*refused);
  call.respond(addresses);
}

Job finish_errand(Call& call) {
  Context& context = call.context;
  const auto& request = call.request<protocol::FinishErrand>();
  co_await call.on_lcore([&](Engine& engine) {
    context.on_demand.add(request.start, request.end, request.are_writable != 0);
    if (request.number != protocol::FinishErrand::no_errand)
      context.errands.finish(static_cast<uint32_t>(request.number), request.error, engine);
  });
}

}  // namespace uroce::verbs
