// The calls of static listeners, which have an Acceptor in place of a program.
#include "verbs/cm/rdma_cm.hpp"

namespace uroce::verbs {

int RdmaCm::listen_static(unsigned device, const std::optional<Ip>& address, uint16_t port,
                          Acceptor& acceptor) {
  auto id = std::make_unique<CmId>();
  id->state = CmId::State::listening;
  id->local = SocketAddress::of(address.value_or(Ip{}), port);
  id->on_device = !id->local.ip.is_unspecified();
  id->device = device;
  id->acceptor = &acceptor;
  if (const int error = ports_.acquire(*id)) return error;
  static_listeners_.push_back(std::move(id));
  return 0;
}

bool RdmaCm::accept_static(unsigned device, cm::Id id, const StaticReply& reply) {
  constexpr uint8_t endless = 7;
  cm::Message rep{.type = cm::Type::rep,
                  .qpn = reply.qpn,
                  .psn = reply.receive_psn,
                  .responder_resources = reply.responder_resources,
                  .initiator_depth = reply.initiator_depth,
                  .rnr_retry_count = endless};
  const bool accepted = static_connections_.contains({device, id}) &&
                        rep.set_private_data(reply.private_data) &&
                        manager(device).accept(host_.now(), id, rep);
  flush();
  return accepted;
}

void RdmaCm::reject_static(unsigned device, cm::Id id, cm::Rej reason, const char* why) {
  const auto entry = static_connections_.find({device, id});
  if (entry == static_connections_.end()) return;
  Refusal refusal = cm::refused(reason, why);
  refusal.detail = entry->second.local.port;
  devices_[device].report({.refusal = refusal, .peer = entry->second.peer.ip});
  manager(device).reject(host_.now(), id, reason);
  destroy(entry->second);
  flush();
}

void RdmaCm::notify_static(unsigned device, cm::Id id) {
  if (static_connections_.contains({device, id})) manager(device).notify(id);
  flush();
}

void RdmaCm::disconnect_static(unsigned device, cm::Id id, const Refusal& why) {
  const auto entry = static_connections_.find({device, id});
  if (entry == static_connections_.end()) return;
  devices_[device].report(
      {.refusal = why, .qpn = connection(device, id).terms.qpn, .peer = entry->second.peer.ip});
  destroy(entry->second);
  flush();
}

void RdmaCm::close_static(CmId& id) {
  Acceptor& acceptor = *id.acceptor;
  const cm::Id closed = id.connection;
  destroy(id);
  acceptor.on_closed(closed);
}

// An acceptor may end other connections when it hears of one, so each is looked up afresh.
void RdmaCm::close_static_on(unsigned device) {
  std::vector<cm::Id> connections;
  for (const auto& [which, id] : static_connections_) {
    if (id.device == device) connections.push_back(id.connection);
  }
  for (const cm::Id connection : connections) {
    if (CmId* id = find(device, connection)) attempt({}, [&] { close_static(*id); });
  }
}

}  // namespace uroce::verbs
