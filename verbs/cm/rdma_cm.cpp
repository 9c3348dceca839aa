#include "verbs/cm/rdma_cm.hpp"

#include "verbs/cm/channel.hpp"

namespace uroce::verbs {

RdmaCm::RdmaCm(CmHost& host, const CmLimits& limits)
    : host_(host),
      limits_(limits),
      devices_(host),
      ports_(devices_, host.random()),
      held_(limits.relisten_grace) {}

void RdmaCm::remove_device(unsigned device) {
  if (!devices_.is_present(device)) return;
  devices_.remove(device);
  for (const auto& [owner, process] : processes_) {
    for (const auto& [number, channel] : process.channels) {
      for (const auto& [handle, id] : channel->ids_) {
        CmId& affected = *id;
        attempt(affected.owner, [&] { lose_device(affected, device); });
      }
    }
  }
  close_static_on(device);
  attempt({}, [this] { retry_held(); });
  flush();
}

// Linux ends the kernel's half of an id on the device, and keeps the program's until DESTROY_ID.
void RdmaCm::lose_device(CmId& id, unsigned device) {
  if (id.state == CmId::State::listening) {
    for (CmId* requester : id.channel->withdraw_requests(id, device)) destroy(*requester);
  }
  if (id.is_on(device)) {
    detach(id);
    id.state = CmId::State::removed;
    id.resolution.reset();
    for (const uint32_t group : id.groups) id.process->memberships.at(group).on_link.reset();
    id.channel->post(id, ucma::event(CmEventType::device_removal));
  } else if (id.state == CmId::State::resolving && id.device == device) {
    finish_resolving(id, ENODEV, {});  // It was not on the device yet, and may try another.
  }
}

void RdmaCm::on_events(unsigned device) {
  unflushed_ |= only_device(device);
  flush();
}

void RdmaCm::expire() {
  deadline_ = never;
  if (held_.deadline() <= host_.now()) attempt({}, [this] { retry_held(); });
  flush();
}

void RdmaCm::address_removed(unsigned device, const Ip& address) {
  for (const auto& [owner, process] : processes_) {
    for (const auto& [handle, id] : process.ids.all()) {
      if (id->channel != nullptr && id->is_on(device) && id->local.ip == address) {
        id->channel->post(*id, ucma::event(CmEventType::address_change));
      }
    }
  }
}

CmSnapshot RdmaCm::snapshot() const {
  CmSnapshot snapshot;
  const auto add = [&](const CmId& id) {
    if (id.state == CmId::State::listening) {
      snapshot.listeners.push_back(
          {id.owner, id.space, id.local, id.backlog, id.unread_requests,
           id.acceptor != nullptr ? only_device(id.device) : devices_.usable(id)});
    } else if (id.state == CmId::State::connected) {
      const cm::Connection& c = connection_of(id);
      snapshot.connections.push_back({id.owner, id.space, id.local, id.peer, c.state, c.passive,
                                      c.terms.qpn, c.terms.peer_qpn, id.device});
    }
  };
  for (const auto& id : static_listeners_) add(*id);
  for (const auto& [which, id] : static_connections_) add(id);
  for (const auto& [owner, process] : processes_) {
    for (const auto& [handle, id] : process.ids.all()) add(*id);
  }
  return snapshot;
}

CmCounts RdmaCm::counts(DeviceSet devices) const {
  const auto meets = [&](DeviceSet set) {
    return devices == CmDevices::all || (set & devices) != 0;
  };
  const auto is_counted = [&](const CmId& id) { return meets(devices_.scope(id)); };
  CmCounts counts{.ports = ports_.count(is_counted), .manager = devices_.manager_counts(devices)};
  const auto add = [&](const CmId& id) {
    if (!is_counted(id)) return;
    ++counts.ids;
    counts.memberships += id.groups.size();
    counts.queued_events += id.queued_events.size();
  };
  for (const auto& id : static_listeners_) add(*id);
  for (const auto& [which, id] : static_connections_) add(id);
  for (const auto& [owner, process] : processes_) {
    for (const auto& [handle, id] : process.ids.all()) add(*id);
    for (const auto& [number, channel] : process.channels) {
      if (meets(host_.devices_in(channel->view_))) ++counts.channels;
    }
  }
  return counts;
}

cm::Manager& RdmaCm::manager(unsigned device) {
  unflushed_ |= only_device(device);
  return devices_[device].manager();
}

CmId* RdmaCm::find(unsigned device, cm::Id connection) const {
  const auto entry = by_connection_.find({device, connection});
  return entry != by_connection_.end() ? entry->second : nullptr;
}

Objection RdmaCm::check_event_quota(const CmProcess& process) const {
  if (process.queued_events < limits_.queued_events) return std::nullopt;
  return Refusal{.reason = Reason::quota_reached,
                 .expected = limits_.queued_events,
                 .field = "unread rdma_cm events of one process"};
}

Objection RdmaCm::check_id_quota(const CmProcess& process, uint32_t uid) {
  const bool trusted = uid == 0 || uid == limits_.daemon_uid;
  if ((trusted ? process.ids.all().size() : ids_by_user_[uid]) < limits_.ids) return std::nullopt;
  return Refusal{.reason = Reason::quota_reached,
                 .expected = limits_.ids,
                 .field = trusted ? "rdma_cm ids of one process" : "rdma_cm ids of one user"};
}

CmId& RdmaCm::create(CmProcess& process, CmId id) {
  auto owned = std::make_unique<CmId>(std::move(id));
  CmId& made = *owned;
  made.process = &process;
  made.receive_psn = Psn(host_.random());
  made.handle = process.ids.add(std::move(owned));
  ++ids_by_user_[made.owner.uid];
  return made;
}

void RdmaCm::finish_resolving(CmId& id, int error, const wire::Path& path) {
  id.resolution.reset();
  if (error != 0) {
    id.state = CmId::State::bound;
    return id.channel->post(id, ucma::event(CmEventType::address_error, -error));
  }
  id.state = CmId::State::address_resolved;
  id.on_device = true;
  id.path = path;
  id.local.ip = path.source;
  id.peer.ip = path.destination;
  if (path.source.is_link_local()) id.local.scope = id.peer.scope;
  id.channel->post(id, ucma::event(CmEventType::address_resolved));
}

void RdmaCm::attach(CmId& id, cm::Id connection) {
  id.state = CmId::State::connected;
  id.connection = connection;
  by_connection_[{id.device, connection}] = &id;
}

void RdmaCm::detach(CmId& id) {
  if (id.state == CmId::State::connected) {
    by_connection_.erase({id.device, id.connection});
    manager(id.device).release(host_.now(), id.connection);
  }
  ports_.release(id);
}

void RdmaCm::destroy(CmId& id) {
  detach(id);
  if (id.acceptor != nullptr) {
    static_connections_.erase({id.device, id.connection});
    return;
  }
  if (id.state == CmId::State::listening) id.process->closed_port = id.local.port;
  if (id.channel != nullptr) {
    for (const auto& [number, event] : id.channel->remove(id)) {
      if (event.requester != nullptr) destroy(*event.requester);
    }
  }
  for (const uint32_t group : id.groups) id.process->memberships.remove(group);
  --ids_by_user_[id.owner.uid];
  id.process->ids.remove(id.handle);
}

bool RdmaCm::attempt(Owner owner, const std::function<void()>& work) {
  try {
    work();
    return true;
  } catch (const std::exception& error) {
    host_.end_client(owner, error.what());
    return false;
  }
}

void RdmaCm::flush() {
  // The devices and acceptors may call back in. The outer loop then does their work, in order.
  if (std::exchange(flushing_, true)) return;
  while (unflushed_ != 0) {
    const unsigned device = CmDevices::first_of(unflushed_);
    unflushed_ &= ~only_device(device);
    std::vector<cm::Event> events;
    attempt({}, [&] { events = devices_[device].take_events(); });
    if (!events.empty()) unflushed_ |= only_device(device);
    for (const cm::Event& event : events) {
      const CmId* id = find(device, event.id);
      attempt(id != nullptr ? id->owner : Owner{}, [&] { on_event(device, event); });
    }
  }
  flushing_ = false;
  if (held_.deadline() != deadline_) host_.set_deadline(deadline_ = held_.deadline());
}

void RdmaCm::on_event(unsigned device, const cm::Event& event) {
  if (event.kind == cm::Event::Kind::request) return on_request(device, event);
  CmId* id = find(device, event.id);
  if (id == nullptr) return;
  if (id->channel != nullptr) {
    if (event.kind == cm::Event::Kind::disconnected &&
        connection_of(*id).state == cm::State::dreq_received) {
      return post_after_completions(*id, event);
    }
    id->channel->post(*id, ucma::event(devices_, *id, event));
  } else if (id->acceptor != nullptr && event.kind != cm::Event::Kind::established) {
    close_static(*id);
  }
}

// A program that finds its CQ empty and then reads DISCONNECTED destroys the QP, and with it a last
// completion that came in between: libfabric's rxm then waits for that message for ever. Beside a
// NIC there is seldom time for both to come. Here the daemon itself preempts the program.
void RdmaCm::post_after_completions(const CmId& id, const cm::Event& event) {
  devices_[id.device].when_polled(connection_of(id).terms.qpn, [this, device = id.device, event] {
    CmId* still = find(device, event.id);
    if (still == nullptr || still->channel == nullptr) return;
    still->channel->post(*still, ucma::event(devices_, *still, event));
  });
}

}  // namespace uroce::verbs
