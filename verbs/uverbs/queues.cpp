// Completion channels, CQs and SRQs.
#include "verbs/uverbs/call.hpp"

namespace uroce::verbs {
namespace {

using transport::Engine;

Arena::Block cq_block(Context& context, const char* field, uint32_t entries) {
  require(entries != 0, field, entries);
  require_at_most(limits::cq_depth, field, entries);
  return {context.arena, qp::CompletionQueue::shape_for(entries)};
}

Arena::Block srq_block(Context& context, const char* field, uint32_t entries, uint32_t sges) {
  require(entries != 0, field, entries);
  require_at_most(limits::queue_depth, field, entries);
  return {context.arena, qp::ReceiveQueue::shape_for(entries, sges)};
}

std::shared_ptr<CompletionChannel> channel_of(const Call& call, int32_t fd) {
  if (fd < 0) return nullptr;
  const auto found = call.context.channels.find(call.note.value);
  if (found != call.context.channels.end()) return found->second;
  throw Refused(EBADF, Refusal{Reason::verb_unknown_handle, 0, static_cast<uint64_t>(fd), 0,
                               "ibv_create_cq: the channel's fd"});
}

// Creating an SRQ ignores its limit: Modify SRQ arms it.
void add_srq(Call& call, uint64_t user_handle, uint32_t pd, uint32_t entries, uint32_t sges) {
  Context& context = call.context;
  ProtectionDomain& domain = context.pds.at(pd, "ibv_create_srq: pd");
  require_at_most(limits::sges, "ibv_create_srq: max_sge", sges);
  sges = std::max(sges, 1U);
  const uint32_t handle = context.srqs.next();
  const Srq& srq = context.srqs.add(
      std::make_unique<Srq>(context.async_events, user_handle, domain,
                            srq_block(context, "ibv_create_srq: max_wr", entries, sges), sges));
  call.respond(handle, srq.queue.capacity(), sges, handle, RingInfo(srq.block.place()),
               uint64_t{handle});
}

}  // namespace

// A channel has no command to destroy it: the program closes its descriptor.
Job create_comp_channel(Call& call) {
  Context& context = call.context;
  if (context.channels.size() == limits::completion_channels) {
    throw Refused::quota(limits::completion_channels, "completion channels in one context");
  }
  const auto channel =
      std::make_shared<CompletionChannel>(call.reply.fds.emplace_back(), context.lost_events);
  const uint64_t inode = channel->pipe.inode();
  channel->watch = context.host.watch(channel->pipe.fd(), context.owner,
                                      [&context, inode] { context.channels.erase(inode); });
  context.channels[inode] = channel;
  call.respond(ib_uverbs_create_comp_channel_resp{});
  co_return;
}

Job create_cq(Call& call) {
  Context& context = call.context;
  const auto& request = call.plain_request<ib_uverbs_create_cq>();
  if (call.is_extended()) {
    const uint32_t flags = call.request<ib_uverbs_ex_create_cq>().flags;
    if (flags != 0) throw Refused::unsupported("ibv_create_cq_ex: flags", flags);
  }
  require_at_most(limits::completion_vectors - 1, "ibv_create_cq: comp_vector",
                  request.comp_vector);
  const uint32_t handle = context.cqs.next();
  Cq& cq = context.cqs.add(std::make_unique<Cq>(
      context.async_events, request.user_handle, context.arena.page().cqs[handle],
      cq_block(context, "ibv_create_cq: cqe", request.cqe),
      channel_of(call, request.comp_channel)));
  cq.slot.armed = CqSlot::Armed::no;
  cq.slot.ring = cq.block.place();
  call.respond(std::array{handle, cq.queue.capacity()}, RingInfo(cq.block.place()));
  co_return;
}

Job stamp_cq(Call& call) {
  Cq& cq =
      call.context.cqs.at(call.request<protocol::StampCq>().cq, "ibv_create_cq_ex: the handle");
  co_await call.on_lcore([&](Engine&) { cq.queue.start_stamping(); });
}

Job resize_cq(Call& call) {
  const auto& request = call.request<ib_uverbs_resize_cq>();
  Cq& cq = call.context.cqs.at(request.cq_handle, "ibv_resize_cq: the handle");
  Arena::Block block = cq_block(call.context, "ibv_resize_cq: cqe", request.cqe);
  bool fits = false;
  co_await call.on_lcore([&](Engine&) { fits = cq.queue.resize(block.ring(), request.cqe); });
  require(fits, "ibv_resize_cq: the CQ holds more completions than cqe, which", request.cqe);
  cq.block = std::move(block);
  cq.slot.ring = cq.block.place();
  call.respond(uint64_t{cq.block.ring().shape().capacity()}, RingInfo(cq.block.place()));
}

// The shim arms a CQ itself, and comes here only for the event that LateArming describes.
Job req_notify_cq(Call& call) {
  Cq& cq = call.context.cqs.at(call.request<ib_uverbs_req_notify_cq>().cq_handle,
                               "ibv_req_notify_cq: the handle");
  bool notified = false;
  co_await call.on_lcore([&](Engine&) { notified = cq.notify(true); });
  if (notified) {
    call.context.host.report({.refusal = {Reason::late_arming_event},
                              .answer = Answer::accepted,
                              .owner = call.context.owner});
  }
}

Job destroy_cq(Call& call) {
  const uint32_t handle = call.request<ib_uverbs_destroy_cq>().cq_handle;
  const Cq& cq = call.context.cqs.doomed(handle, "ibv_destroy_cq: the handle");
  if (cq.users != 0) throw Refused::busy("ibv_destroy_cq: the CQ", cq.users);
  ib_uverbs_destroy_cq_resp response{};
  co_await call.on_lcore([&](Engine&) {
    response = {cq.settle_notifications(), cq.settle_events()};
  });
  call.context.cqs.erase(handle);
  call.respond(response);
}

Job create_srq(Call& call) {
  const auto& request = call.request<ib_uverbs_create_srq>();
  add_srq(call, request.user_handle, request.pd_handle, request.max_wr, request.max_sge);
  co_return;
}

Job create_xsrq(Call& call) {
  const auto& request = call.request<ib_uverbs_create_xsrq>();
  if (request.srq_type != 0)
    throw Refused::unsupported("ibv_create_srq_ex: srq_type", request.srq_type);
  add_srq(call, request.user_handle, request.pd_handle, request.max_wr, request.max_sge);
  co_return;
}

// After a resize, the shim copies the response to where the provider wants the new ring's place.
Job modify_srq(Call& call) {
  const auto& request = call.request<ib_uverbs_modify_srq>();
  const bool resizes = (request.attr_mask & 1) != 0;
  const bool arms = (request.attr_mask & 2) != 0;
  Srq& srq = call.context.srqs.at(request.srq_handle, "ibv_modify_srq: the handle");
  Arena::Block block;
  if (resizes)
    block = srq_block(call.context, "ibv_modify_srq: max_wr", request.max_wr, srq.queue.max_sges());
  const uint32_t capacity = (resizes ? block : srq.block).ring().shape().capacity();
  if (arms) require_at_most(capacity, "ibv_modify_srq: srq_limit", request.srq_limit);
  bool fits = true;
  co_await call.on_lcore([&](Engine&) {
    if (resizes) fits = srq.queue.resize(block.ring());
    if (arms && fits) srq.queue.set_limit(request.srq_limit);
  });
  require(fits, "ibv_modify_srq: the SRQ holds more receives than max_wr, which", request.max_wr);
  if (!resizes) co_return;
  srq.block = std::move(block);
  call.context.qps.each([&](const Qp& qp) {
    if (qp.srq.get() == &srq) qp.slot.receive_ring = srq.block.place();
  });
  call.respond(RingInfo(srq.block.place()));
}

Job query_srq(Call& call) {
  const Srq& srq = call.context.srqs.at(call.request<ib_uverbs_query_srq>().srq_handle,
                                        "ibv_query_srq: the handle");
  ib_uverbs_query_srq_resp response{};
  co_await call.on_lcore([&](Engine&) {
    response = {srq.queue.capacity(), srq.queue.max_sges(), srq.queue.limit(), 0};
  });
  call.respond(response);
}

Job destroy_srq(Call& call) {
  const uint32_t handle = call.request<ib_uverbs_destroy_srq>().srq_handle;
  const Srq& srq = call.context.srqs.doomed(handle, "ibv_destroy_srq: the handle");
  if (srq.users != 0) throw Refused::busy("ibv_destroy_srq: the SRQ", srq.users);
  uint32_t events = 0;
  co_await call.on_lcore([&](Engine&) {
    srq.leave_xrc_domain();
    events = srq.settle_events();
  });
  call.context.srqs.erase(handle);
  call.respond(events);
}

}  // namespace uroce::verbs
