// The commands that give an id its addresses: bind, listen, resolve and multicast.
#include "verbs/cm/command.hpp"

namespace uroce::verbs {
namespace {

constexpr uint16_t first_unprivileged_port = 1024;
constexpr uint32_t flow_label_mask = 0xfffff;

}  // namespace

int CmCommand::bind_ip(CmId& id, const rdma_ucm_bind_ip& body) {
  const auto address = ucma::from_abi(body.addr);
  if (!address) return invalid("rdma_bind_addr: sa_family", body.addr.sin6_family);
  if (id.state != State::idle) return wrong_state("rdma_bind_addr: the id is already bound");
  return bind(id, *address);
}

int CmCommand::bind(CmId& id, const SocketAddress& address) {
  const auto device = devices_.owner_for(id, address.ip);
  if (device) concerned_ = &devices_[*device];
  if (!device && !address.ip.is_unspecified() && !devices_.is_any_hosts(address.ip)) {
    return refuse_bind(EADDRNOTAVAIL, address,
                       devices_.owners(address.ip) == 0
                           ? "no device has this address"
                           : "the program does not see the device that has this address");
  }
  if (address.port != 0 && address.port < first_unprivileged_port && id.owner.uid != 0) {
    return refuse_bind(EACCES, address, "ports below 1024 are for root");
  }
  id.local = address;
  id.on_device = device.has_value();
  id.device = device.value_or(0);
  if (const int error = cm_.ports_.acquire(id)) {
    id.local = {};
    id.on_device = false;
    return refuse_bind(error, address,
                       address.port == 0 ? "no ephemeral port is free" : "another id holds it");
  }
  id.state = State::bound;
  return 0;
}

int CmCommand::refuse_bind(int error, const SocketAddress& address, const char* why) {
  return refuse(error, {.reason = Reason::cm_bind_refused, .actual = address.port, .field = why},
                address.ip);
}

int CmCommand::listen(CmId& id, const rdma_ucm_listen& body) {
  if (id.state == State::idle) {
    if (const int error = bind(id, SocketAddress::any(AF_INET))) return error;
  }
  if (id.state != State::bound) {
    return wrong_state("rdma_listen: the id already listens, or has a destination");
  }
  // REUSEADDR lets ids share a port only while none of them listens.
  if (const int error = id.reuse_address ? cm_.ports_.conflict(id, false) : 0) {
    return refuse_bind(error, id.local, "a listener cannot share it");
  }
  id.reuse_address = false;
  id.backlog = std::min(body.backlog == 0 ? UINT32_MAX : body.backlog, cm_.limits_.backlog);
  id.state = State::listening;
  cm_.retry_held();
  return 0;
}

int CmCommand::resolve_ip(CmId& id, const rdma_ucm_resolve_ip& body) {
  const auto destination = ucma::from_abi(body.dst_addr);
  if (!destination) return invalid("rdma_resolve_addr: dst sa_family", body.dst_addr.sin6_family);
  const auto source = body.src_addr.sin6_family == AF_UNSPEC
                          ? SocketAddress::any(destination->family)
                          : ucma::from_abi(body.src_addr);
  if (!source) return invalid("rdma_resolve_addr: src sa_family", body.src_addr.sin6_family);
  if (id.state > State::bound) {
    return wrong_state("rdma_resolve_addr: the id listens, or already has a destination");
  }
  if ((id.state == State::idle ? *source : id.local).family != destination->family) {
    return wrong_state("rdma_resolve_addr: source and destination differ in sa_family");
  }
  if (const Objection quota = cm_.check_event_quota(process_)) return refuse(ENOMEM, *quota);
  if (id.state == State::idle) {
    if (const int error = bind(id, *source)) return error;
  }
  id.peer = *destination;
  start_resolving(id);
  return 0;
}

void CmCommand::start_resolving(CmId& id) {
  id.state = State::resolving;
  const auto way = devices_.way_to_peer(id);
  if (!way) {
    const int error = refuse(ENETUNREACH, {.reason = Reason::no_route}, id.peer.ip);
    return RdmaCm::finish_resolving(id, error, {});
  }
  id.device = way->device;
  id.resolution = std::make_shared<CmId*>(&id);
  devices_[id.device].resolve(
      id.on_device ? id.local.ip : Ip{}, way->destination, id.owner,
      [wanted = std::weak_ptr(id.resolution)](int error, const wire::Path& path) {
        if (const auto asker = wanted.lock()) RdmaCm::finish_resolving(**asker, error, path);
      });
}

int CmCommand::resolve_route(CmId& id, const rdma_ucm_resolve_route& /*body*/) {
  if (id.state != State::address_resolved) {
    return wrong_state("rdma_resolve_route: it comes once, after ADDR_RESOLVED");
  }
  if (const Objection quota = cm_.check_event_quota(process_)) return refuse(ENOMEM, *quota);
  id.mtu = mtu_code(devices_[id.device].rdma_mtu());
  id.path.traffic_class = id.traffic_class;
  id.path.flow_label = host_.random() & flow_label_mask;
  id.path.source_port = wire::source_port_for(id.path.flow_label, gsi_qpn);
  id.state = State::route_resolved;
  channel_.post(id, ucma::event(CmEventType::route_resolved));
  return 0;
}

// With no device index in the response, librdmacm finds the device by its GUID.
int CmCommand::query_route(CmId& id, const rdma_ucm_query& /*body*/) {
  const rdma_ucm_query_route_resp route = ucma::route(devices_, id);
  return respond(bytes_of(route).first(offsetof(rdma_ucm_query_route_resp, ibdev_index)));
}

// On RoCEv2 a group's GID is its IP address, and it is ibv_attach_mcast() that receives from it.
int CmCommand::join(CmId& id, const rdma_ucm_join_ip_mcast& body) {
  const auto group = ucma::from_abi(body.addr);
  if (!group) return invalid("rdma_join_multicast: sa_family", body.addr.sin6_family);
  if (!group->ip.is_multicast()) {
    return wrong_state("rdma_join_multicast: addr is not a multicast address");
  }
  if (!id.is_datagram()) return wrong_state("rdma_join_multicast: the id is not for UD");
  if (!id.on_device || (id.state != State::bound && id.state != State::address_resolved)) {
    return wrong_state(
        "rdma_join_multicast: it comes after a bind to the device's address, or ADDR_RESOLVED");
  }
  if (process_.memberships.all().size() >= cm_.limits_.memberships) {
    return refuse(ENOMEM, {.reason = Reason::quota_reached,
                           .expected = cm_.limits_.memberships,
                           .field = "multicast memberships of one process"});
  }
  if (const Objection quota = cm_.check_event_quota(process_)) return refuse(ENOMEM, *quota);
  std::shared_ptr<void> membership = devices_[id.device].join(group->ip);
  if (!membership) return refuse(ENOBUFS, {Reason::group_not_joined});
  const uint64_t event =
      channel_.enqueue({&id, nullptr, ucma::join_event(devices_, id, group->ip)}, body.uid);
  const uint32_t handle = process_.memberships.add({&id, event, std::move(membership)});
  id.groups.insert(handle);
  return respond(bytes_of(handle));
}

int CmCommand::leave(const rdma_ucm_destroy_id& body) {
  const CmMembership* membership = process_.memberships.find(body.id);
  if (membership == nullptr || membership->id->channel != &channel_) {
    return unknown_handle("rdma_leave_multicast: id", body.id);
  }
  if (membership->id->state == State::removed) return device_gone(*membership->id);
  const bool unread = channel_.events_.contains(membership->event);
  if (unread) channel_.take(membership->event);
  membership->id->groups.erase(body.id);
  process_.memberships.remove(body.id);
  const uint32_t events_reported = unread ? 0 : 1;
  return respond(bytes_of(events_reported));
}

}  // namespace uroce::verbs
