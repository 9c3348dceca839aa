// How a peer's request finds its listener, waits for one, or is refused.
#include "verbs/cm/channel.hpp"

namespace uroce::verbs {
namespace {

bool suits(const CmId& listener, const cm::Message& request) {
  if (request.type == cm::Type::sidr_req) return listener.is_datagram();
  if (request.service == cm::Service::extended)
    return request.extended_service == cm::xrc_service && listener.qp_type == QpType::xrc_receive;
  return (request.service == cm::Service::rc && listener.qp_type == QpType::rc) ||
         (request.service == cm::Service::uc && listener.qp_type == QpType::uc);
}

}  // namespace

Owner RdmaCm::owner_of(unsigned device, const wire::Packet& packet) {
  cm::Message message;
  if (cm::decode(packet, message)) return {};
  if (message.type != cm::Type::req && message.type != cm::Type::sidr_req)
    return devices_[device].manager().owner_of(message);
  const CmId* listener =
      ports_.listener(device, message.service_id, packet.destination, packet.source);
  return listener != nullptr ? listener->owner : Owner{};
}

void RdmaCm::on_request(unsigned device, const cm::Event& event) {
  if (!place({device, event, host_.now()})) return;
  devices_[device].report({.refusal = {.reason = Reason::cm_request_held,
                                       .actual = cm::service_port(event.message.service_id),
                                       .field = name(event.message.type)},
                           .peer = connection(device, event.id).path.destination});
}

void RdmaCm::retry_held() {
  for (const auto& [arrived, request] : held_.take_all()) {
    if (connection(request.device, request.event.id).state == cm::State::req_received) {
      place(request);
    } else {
      manager(request.device).release(host_.now(), request.event.id);  // The peer has given up.
    }
  }
}

bool RdmaCm::place(const CmRequest& request) {
  const unsigned device = request.device;
  const cm::Event& event = request.event;
  const wire::Path path = connection(device, event.id).path;
  CmId* listener = ports_.listener(device, event.message.service_id, path.source, path.destination);
  if (listener == nullptr) {
    const uint16_t port = cm::service_port(event.message.service_id);
    const auto may_listen_again = [&](const auto& entry) {
      return HeldRequests::may_listen_again(entry.second, device, port);
    };
    if (held_.is_in_grace(request, host_.now()) &&
        std::ranges::any_of(processes_, may_listen_again)) {
      held_.add(request);
      return true;
    }
    manager(device).refuse(
        event.id, cm::Rej::invalid_service_id,
        {.reason = Reason::cm_no_listener, .actual = port, .field = name(event.message.type)});
    return false;
  }
  manager(device).set_owner(event.id, listener->owner);
  if (!admit(request, *listener)) return false;
  if (attempt(listener->owner, [&] { offer(request, *listener); })) return false;
  // Whichever way, the peer is told.
  if (CmId* id = find(device, event.id); id == nullptr) {
    manager(device).release(host_.now(), event.id);
  } else if (id->acceptor != nullptr) {
    close_static(*id);
  } else {
    destroy(*id);
  }
  return false;
}

// Refuses the request unless this listener can take it.
bool RdmaCm::admit(const CmRequest& request, const CmId& listener) {
  const cm::Message& message = request.event.message;
  const auto refuse = [&](cm::Rej reason, const Refusal& why) {
    manager(request.device).refuse(request.event.id, reason, why);
    return false;
  };
  const auto reject = [&](cm::Rej reason, const char* why) {
    return refuse(reason, cm::refused(reason, why));
  };
  if (!suits(listener, message)) {
    return reject(cm::Rej::invalid_transport, "the listener is for another type of QP");
  }
  if (!listener.is_datagram() &&
      (message.mtu == 0 || mtu_bytes(message.mtu) > devices_[request.device].rdma_mtu())) {
    return reject(cm::Rej::invalid_mtu, "its path MTU is 0, or above this port's RDMA MTU");
  }
  if (listener.acceptor != nullptr) return true;
  if (listener.unread_requests >= listener.backlog) {
    return reject(cm::Rej::consumer, "the listener's backlog is full");
  }
  Objection quota = check_id_quota(*listener.process, listener.owner.uid);
  if (!quota) quota = check_event_quota(*listener.process);
  return quota ? refuse(cm::Rej::no_resources, *quota) : true;
}

void RdmaCm::offer(const CmRequest& request, CmId& listener) {
  const cm::Event& event = request.event;
  CmDevice& device = devices_[request.device];
  const wire::Path path = connection(request.device, event.id).path;
  // The packet's addresses are the ones that work, so only the port is taken from the header.
  const auto header = cm::IpHeader::decode(event.message.private_data());
  CmId made{.owner = listener.owner,
            .view = listener.view,
            .space = listener.space,
            .qp_type = listener.qp_type,
            .local = SocketAddress::of(path.source, listener.local.port),
            .peer = SocketAddress::of(path.destination, header ? header->source_port : 0),
            .on_device = true,
            .device = request.device,
            .path = path,
            .mtu = listener.is_datagram() ? mtu_code(device.rdma_mtu()) : event.message.mtu,
            .acceptor = listener.acceptor};
  if (listener.acceptor != nullptr) {
    CmId& id = static_connections_[{request.device, event.id}] = std::move(made);
    attach(id, event.id);
    wire::Path between_gids = path;
    between_gids.source = devices_.gid_for(path.source);
    between_gids.destination = devices_.gid_for(path.destination);
    return listener.acceptor->on_request({event.id, between_gids, connection_of(id).terms});
  }
  device.note_requester(listener.owner, path);
  CmId& id = create(*listener.process, std::move(made));
  attach(id, event.id);
  listener.channel->post_request(listener, id, ucma::event(devices_, id, event));
}

}  // namespace uroce::verbs
