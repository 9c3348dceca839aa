#include "verbs/cm/rdma_cm.hpp"

#include <algorithm>

#include "verbs/cm/channel.hpp"

namespace uroce::verbs {
namespace {

// Less than any peer waits before it asks again.
constexpr Duration longest_hold = std::chrono::milliseconds(500);

bool suits(const CmId& listener, const cm::Message& request) {
  if (request.type == cm::Type::sidr_req) return listener.is_datagram();
  return (request.service == cm::Service::rc && listener.qp_type == QpType::rc) ||
         (request.service == cm::Service::uc && listener.qp_type == QpType::uc);
}

}  // namespace

RdmaCm::RdmaCm(CmHost& host, const CmLimits& limits)
    : host_(host),
      limits_(limits),
      guid_(host.node_guid()),
      manager_(guid_, host.random(), limits.manager),
      ports_(host.random()) {}

Owner RdmaCm::owner_of(const wire::Packet& packet) {
  cm::Message message;
  if (cm::decode(packet, message)) return {};
  if (message.type != cm::Type::req && message.type != cm::Type::sidr_req)
    return manager_.owner_of(message);
  const CmId* listener =
      ports_.listener(message.service_id, packet.destination, host_.is_local(packet.source));
  return listener != nullptr ? listener->owner : Owner{};
}

void RdmaCm::receive(const wire::Packet& packet, const wire::Path& back) {
  manager_.receive(host_.now(), packet, back);
  flush();
}

void RdmaCm::expire() {
  deadline_ = never;
  attempt({}, [this] {
    manager_.expire(host_.now());
    if (!held_.empty() && held_.begin()->first <= host_.now()) retry_held();
  });
  flush();
}

void RdmaCm::address_removed(const Ip& address) {
  for (const auto& [owner, process] : processes_) {
    for (const auto& [handle, id] : process.ids.all()) {
      if (id->channel != nullptr && id->on_device && id->local.ip == address) {
        id->channel->post(*id, ucma::event(CmEventType::address_change));
      }
    }
  }
}

int RdmaCm::listen_static(const std::optional<Ip>& address, uint16_t port, Acceptor& acceptor) {
  auto id = std::make_unique<CmId>();
  id->state = CmId::State::listening;
  id->local = SocketAddress::of(address.value_or(Ip{}), port);
  id->on_device = !id->local.ip.is_unspecified();
  id->acceptor = &acceptor;
  if (const int error = ports_.acquire(*id)) return error;
  static_listeners_.push_back(std::move(id));
  return 0;
}

bool RdmaCm::accept_static(cm::Id id, const StaticReply& reply) {
  constexpr uint8_t endless = 7;
  cm::Message rep{.type = cm::Type::rep,
                  .qpn = reply.qpn,
                  .psn = reply.receive_psn,
                  .responder_resources = reply.responder_resources,
                  .initiator_depth = reply.initiator_depth,
                  .rnr_retry_count = endless};
  const bool accepted = static_connections_.contains(id) &&
                        rep.set_private_data(reply.private_data) &&
                        manager_.accept(host_.now(), id, rep);
  flush();
  return accepted;
}

void RdmaCm::reject_static(cm::Id id, cm::Rej reason, const char* why) {
  const auto entry = static_connections_.find(id);
  if (entry == static_connections_.end()) return;
  Refusal refusal = cm::refused(reason, why);
  refusal.detail = entry->second.local.port;
  host_.report({.refusal = refusal, .peer = entry->second.peer.ip});
  manager_.reject(host_.now(), id, reason);
  destroy(entry->second);
  flush();
}

void RdmaCm::notify_static(cm::Id id) {
  if (static_connections_.contains(id)) manager_.notify(id);
  flush();
}

void RdmaCm::disconnect_static(cm::Id id, const Refusal& why) {
  const auto entry = static_connections_.find(id);
  if (entry == static_connections_.end()) return;
  host_.report(
      {.refusal = why, .qpn = manager_.connection(id).terms.qpn, .peer = entry->second.peer.ip});
  destroy(entry->second);
  flush();
}

CmSnapshot RdmaCm::snapshot() const {
  CmSnapshot snapshot;
  const auto add = [&](const CmId& id) {
    if (id.state == CmId::State::listening) {
      snapshot.listeners.push_back({id.owner, id.space, id.local, id.backlog, id.unread_requests});
    } else if (id.state == CmId::State::connected) {
      const cm::Connection& c = manager_.connection(id.connection);
      snapshot.connections.push_back({id.owner, id.space, id.local, id.peer, c.state, c.passive,
                                      c.terms.qpn, c.terms.peer_qpn});
    }
  };
  for (const auto& id : static_listeners_) add(*id);
  for (const auto& [connection, id] : static_connections_) add(id);
  for (const auto& [owner, process] : processes_) {
    for (const auto& [handle, id] : process.ids.all()) add(*id);
  }
  return snapshot;
}

CmCounts RdmaCm::counts() const {
  CmCounts counts{.ids = static_listeners_.size() + static_connections_.size(),
                  .ports = ports_.size(),
                  .manager = manager_.counts()};
  for (const auto& [owner, process] : processes_) {
    counts.channels += process.channels.size();
    counts.ids += process.ids.all().size();
    counts.memberships += process.memberships.all().size();
    counts.queued_events += process.queued_events;
  }
  return counts;
}

Verdict RdmaCm::check_event_quota(const CmProcess& process) const {
  if (process.queued_events < limits_.queued_events) return std::nullopt;
  return Refusal{.reason = Reason::quota_reached,
                 .expected = limits_.queued_events,
                 .field = "unread rdma_cm events of one process"};
}

Verdict RdmaCm::check_id_quota(const CmProcess& process, uint32_t uid) {
  const bool trusted = uid == 0 || uid == limits_.daemon_uid;
  if ((trusted ? process.ids.all().size() : ids_by_user_[uid]) < limits_.ids) return std::nullopt;
  return Refusal{.reason = Reason::quota_reached,
                 .expected = limits_.ids,
                 .field = trusted ? "rdma_cm ids of one process" : "rdma_cm ids of one user"};
}

CmId& RdmaCm::create(CmProcess& process, CmId id) {
  const auto made = std::make_shared<CmId>(std::move(id));
  made->process = &process;
  made->receive_psn = Psn(host_.random());
  made->handle = process.ids.add(made);
  ++ids_by_user_[made->owner.uid];
  return *made;
}

void RdmaCm::attach(CmId& id, cm::Id connection) {
  id.state = CmId::State::connected;
  id.connection = connection;
  by_connection_[connection] = &id;
}

void RdmaCm::destroy(CmId& id) {
  const cm::Id connection = id.connection;
  if (id.state == CmId::State::connected) {
    by_connection_.erase(connection);
    manager_.release(host_.now(), connection);
  }
  ports_.release(id);
  if (id.acceptor != nullptr) {
    static_connections_.erase(connection);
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
  // The host and acceptors may call back in. The outer loop then does their work, in order.
  if (std::exchange(flushing_, true)) return;
  for (cm::Output output; !(output = manager_.take_output()).empty();) {
    for (const Incident& incident : output.incidents) attempt({}, [&] { host_.report(incident); });
    for (const cm::Outgoing& out : output.mads) attempt(out.owner, [&] { host_.send(out); });
    for (const cm::Event& event : output.events) {
      const auto entry = by_connection_.find(event.id);
      attempt(entry != by_connection_.end() ? entry->second->owner : Owner{},
              [&] { on_event(event); });
    }
  }
  flushing_ = false;
  const Time next = std::min(manager_.deadline(), held_.empty() ? never : held_.begin()->first);
  if (next != deadline_) host_.set_deadline(deadline_ = next);
}

void RdmaCm::on_event(const cm::Event& event) {
  if (event.kind == cm::Event::Kind::request) return on_request(event, host_.now() + longest_hold);
  const auto entry = by_connection_.find(event.id);
  if (entry == by_connection_.end()) return;
  CmId& id = *entry->second;
  if (id.channel != nullptr) {
    if (event.kind == cm::Event::Kind::disconnected &&
        manager_.connection(event.id).state == cm::State::dreq_received) {
      return post_after_completions(event);
    }
    id.channel->post(id, ucma::event(host_, id, event));
  } else if (id.acceptor != nullptr && event.kind != cm::Event::Kind::established) {
    Acceptor& acceptor = *id.acceptor;
    destroy(id);
    acceptor.on_closed(event.id);
  }
}

// A program that finds its CQ empty and then reads DISCONNECTED destroys the QP, and with it a last
// completion that came in between: libfabric's rxm then waits for that message for ever. Beside a
// NIC there is seldom time for both to come. Here the daemon itself preempts the program.
void RdmaCm::post_after_completions(const cm::Event& event) {
  host_.when_polled(manager_.connection(event.id).terms.qpn, [this, event] {
    const auto entry = by_connection_.find(event.id);
    if (entry == by_connection_.end() || entry->second->channel == nullptr) return;
    CmId& id = *entry->second;
    id.channel->post(id, ucma::event(host_, id, event));
  });
}

// perftest -R closes its listener, tells its client to go on, and only then listens again. A
// kernel's bind and listen usually win that race; here they are two trips to the daemon. So a
// request waits briefly while such a program still has a connection on the port, in any port space.
bool RdmaCm::may_listen_again(uint16_t port) const {
  const auto is_on_port = [&](const auto& entry) {
    const CmId& id = *entry.second;
    return id.state == CmId::State::connected && id.local.port == port;
  };
  return std::ranges::any_of(processes_, [&](const auto& entry) {
    const CmProcess& process = entry.second;
    return process.closed_port == port && std::ranges::any_of(process.ids.all(), is_on_port);
  });
}

void RdmaCm::retry_held() {
  for (const auto& [until, event] : std::exchange(held_, {})) {
    if (manager_.connection(event.id).state == cm::State::req_received) {
      on_request(event, until);
    } else {
      manager_.release(host_.now(), event.id);  // The peer has given up.
    }
  }
}

void RdmaCm::on_request(const cm::Event& event, Time hold_until) {
  const cm::Message& request = event.message;
  const wire::Path path = manager_.connection(event.id).path;
  CmId* listener =
      ports_.listener(request.service_id, path.source, host_.is_local(path.destination));
  const uint16_t port = cm::service_port(request.service_id);
  if (listener == nullptr && host_.now() < hold_until && may_listen_again(port)) {
    held_.emplace(hold_until, event);
    return;
  }
  if (listener == nullptr) {
    return manager_.refuse(
        event.id, cm::Rej::invalid_service_id,
        {.reason = Reason::cm_no_listener, .actual = port, .field = name(request.type)});
  }
  manager_.set_owner(event.id, listener->owner);
  if (!admit(event, *listener)) return;
  if (attempt(listener->owner, [&] { offer(event, *listener); })) return;
  // Either way the peer is told.
  const auto entry = by_connection_.find(event.id);
  if (entry == by_connection_.end()) return manager_.release(host_.now(), event.id);
  destroy(*entry->second);
  if (listener->acceptor != nullptr) listener->acceptor->on_closed(event.id);
}

void RdmaCm::offer(const cm::Event& event, CmId& listener) {
  const cm::Message& request = event.message;
  const wire::Path path = manager_.connection(event.id).path;
  // The packet's addresses are the ones that work, so only the port is taken from the header.
  const auto header = cm::IpHeader::decode(request.private_data());
  CmId made{.owner = listener.owner,
            .space = listener.space,
            .qp_type = listener.qp_type,
            .local = SocketAddress::of(path.source, listener.local.port),
            .peer = SocketAddress::of(path.destination, header ? header->source_port : 0),
            .on_device = true,
            .path = path,
            .mtu = listener.is_datagram() ? mtu_code(host_.rdma_mtu()) : request.mtu,
            .acceptor = listener.acceptor};
  if (listener.acceptor != nullptr) {
    attach(static_connections_[event.id] = std::move(made), event.id);
    wire::Path between_gids = path;
    between_gids.source = host_.gid_for(path.source);
    between_gids.destination = host_.gid_for(path.destination);
    return listener.acceptor->on_request(
        {event.id, between_gids, manager_.connection(event.id).terms});
  }
  host_.note_requester(listener.owner, path);
  CmId& id = create(*listener.process, std::move(made));
  attach(id, event.id);
  listener.channel->post_request(listener, id, ucma::event(host_, id, event));
}

// Refuses the request unless this listener can take it.
bool RdmaCm::admit(const cm::Event& event, const CmId& listener) {
  const cm::Message& request = event.message;
  const auto refuse = [&](cm::Rej reason, const char* why) {
    manager_.refuse(event.id, reason, cm::refused(reason, why));
    return false;
  };
  if (!suits(listener, request)) {
    return refuse(cm::Rej::invalid_transport, "the listener is for another type of QP");
  }
  if (!listener.is_datagram() && (request.mtu == 0 || mtu_bytes(request.mtu) > host_.rdma_mtu())) {
    return refuse(cm::Rej::invalid_mtu, "its path MTU is 0, or above this port's RDMA MTU");
  }
  if (listener.acceptor != nullptr) return true;
  if (listener.unread_requests >= listener.backlog) {
    return refuse(cm::Rej::consumer, "the listener's backlog is full");
  }
  Verdict quota = check_id_quota(*listener.process, listener.owner.uid);
  if (!quota) quota = check_event_quota(*listener.process);
  if (quota) manager_.refuse(event.id, cm::Rej::no_resources, *quota);
  return !quota;
}

}  // namespace uroce::verbs
