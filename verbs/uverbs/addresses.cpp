// Address vectors, address handles and multicast groups.
#include "verbs/uverbs/call.hpp"

namespace uroce::verbs {

using transport::Engine;

Call::Resolution Call::resolve(const ib_uverbs_global_route& route, uint8_t service_level,
                               bool is_global, uint8_t port) {
  if (!is_global) throw Refused(EINVAL, Refusal{Reason::grh_required});
  require(port == 1, "ah_attr.port_num", port);
  const auto& gids = context.host.port().gids;
  if (route.sgid_index >= gids.size() || gids[route.sgid_index].ip == Ip{}) {
    const int error = route.sgid_index < limits::gids ? ENODATA : EINVAL;
    throw Refused::invalid("No GID has that index: ah_attr.grh.sgid_index", route.sgid_index,
                           error);
  }
  return {{}, context, route, service_level};
}

void Call::Resolution::await_suspend(std::coroutine_handle<> handler) {
  context.host.resolve(context.host.port().gids[route.sgid_index].ip, Ip::from_v6(route.dgid),
                       context.owner, [this, handler](int failure, const wire::Path& found) {
                         error = failure;
                         path = found;
                         handler.resume();
                       });
}

// As on rxe, a small hop_limit does not become the TTL: the stock programs all pass 1.
wire::Path Call::Resolution::await_resume() {
  if (error != 0) throw Refused(error, std::nullopt);
  path.flow_label = route.flow_label & 0xfffff;
  path.hop_limit = std::max(path.hop_limit, route.hop_limit);
  return path.with({route.traffic_class, static_cast<uint8_t>(service_level & 7)});
}

// The provider takes an ah_num of 0 to mean an old kernel, so it is the handle plus 1.
Job create_ah(Call& call) {
  Context& context = call.context;
  const auto& request = call.request<ib_uverbs_create_ah>();
  ProtectionDomain& domain = context.pds.at(request.pd_handle, "ibv_create_ah: pd");
  const uint32_t handle = context.ahs.next();
  wire::Path path = co_await call.resolve(request.attr.grh, request.attr.sl,
                                          request.attr.is_global != 0, request.attr.port_num);
  path.source_port = wire::source_port_for(path.flow_label, Qpn{handle});
  context.ahs.add(std::make_unique<InDomain<wire::Path>>(domain)).value = path;
  co_await call.on_lcore([&](Engine& engine) {
    context.addresses[handle + 1] = {domain.pd, engine.route_along(path)};
  });
  call.respond(handle, handle + 1, uint32_t{0});
}

Job destroy_ah(Call& call) {
  Context& context = call.context;
  const auto handle = call.request<uint32_t>();
  context.ahs.doomed(handle, "ibv_destroy_ah: the handle");
  co_await call.on_lcore([&](Engine&) { context.addresses.erase(handle + 1); });
  context.ahs.erase(handle);
}

Job attach_mcast(Call& call) {
  Context& context = call.context;
  const auto& request = call.request<ib_uverbs_attach_mcast>();
  Qp& qp = context.qps.at(request.qp_handle, "ibv_attach_mcast: qp");
  const Ip group = Ip::from_v6(request.gid);
  const QpType type = qp.endpoint->qp.type;
  require(type == QpType::ud, "ibv_attach_mcast: the QP's type", static_cast<uint64_t>(type));
  require(group.is_multicast(), "ibv_attach_mcast: the GID is no multicast address; its first byte",
          request.gid[0]);
  if (qp.groups.contains(group)) co_return;
  if (!context.groups.contains(group)) {
    if (context.groups.size() == limits::multicast_groups)
      throw Refused::quota(limits::multicast_groups, "multicast groups in one context");
    std::shared_ptr<void> membership = context.host.join(group);
    if (!membership) throw Refused(ENOBUFS, Refusal{Reason::group_not_joined});
    context.groups[group] = {.membership = std::move(membership)};
  }
  if (context.groups[group].qps == limits::qps_per_group) {
    throw Refused::quota(limits::qps_per_group, "QPs of one context in a multicast group");
  }
  ++context.groups[group].qps;
  qp.groups.insert(group);
  co_await call.on_lcore([&](Engine& engine) { engine.attach(group, *qp.endpoint); });
}

Job detach_mcast(Call& call) {
  Context& context = call.context;
  const auto& request = call.request<ib_uverbs_detach_mcast>();
  Qp& qp = context.qps.at(request.qp_handle, "ibv_detach_mcast: qp");
  const Ip group = Ip::from_v6(request.gid);
  require(qp.groups.erase(group) != 0,
          "ibv_detach_mcast: the number of the QP's attachments to that group", 0);
  if (--context.groups[group].qps == 0) context.groups.erase(group);
  co_await call.on_lcore([&](Engine& engine) { engine.detach(group, *qp.endpoint); });
}

}  // namespace uroce::verbs
