// The commands that make and end a connection.
#include "verbs/cm/command.hpp"

namespace uroce::verbs {
namespace {

template <class Body>
Bytes private_data_of(const Body& body) {
  return {body.private_data, body.private_data_len};
}

}  // namespace

int CmCommand::connect(CmId& id, const rdma_ucm_connect& body) {
  const rdma_ucm_conn_param& param = body.conn_param;
  if (param.valid == 0) return invalid("rdma_connect: conn_param.valid", 0);
  if (id.state != State::route_resolved) {
    return wrong_state("rdma_connect: it comes once, after ROUTE_RESOLVED");
  }
  if (id.qp_type == QpType::xrc_receive)
    return wrong_state("rdma_connect: with XRC, the sending side connects");
  if (id.peer.ip.is_multicast()) return wrong_state("rdma_connect: the peer is a multicast group");
  cm::Message request =
      ucma::message(id.is_datagram() ? cm::Type::sidr_req : cm::Type::req, id, param, body.ece);
  request.set_private_data(cm::IpHeader{id.local.ip, id.peer.ip, id.local.port}.encode());
  if (!request.set_private_data(private_data_of(param), cm::IpHeader::bytes)) {
    return above_limit("rdma_connect: private_data_len", param.private_data_len,
                       cm::private_bytes(request.type) - cm::IpHeader::bytes);
  }
  if (const Objection quota = cm_.check_event_quota(process_)) return refuse(ENOMEM, *quota);
  const auto connection = cm_.manager(id.device).connect(host_.now(), id.owner, id.path, request);
  if (!connection) return ENOMEM;
  cm_.attach(id, *connection);
  return 0;
}

int CmCommand::accept(CmId& id, const rdma_ucm_accept& body) {
  const auto nothing_waits = [&] {
    return wrong_state("rdma_accept: nothing waits for an answer; the peer may have given up");
  };
  if (id.state != State::connected) return nothing_waits();
  // With no parameters, this is the active side's answer to the REP.
  const rdma_ucm_conn_param& param = body.conn_param;
  if (param.valid == 0) return cm_.manager(id.device).confirm(id.connection) ? 0 : nothing_waits();
  if (cm_.connection_of(id).state != cm::State::req_received) {
    return nothing_waits();
  }
  cm::Message reply =
      ucma::message(id.is_datagram() ? cm::Type::sidr_rep : cm::Type::rep, id, param, body.ece);
  if (!reply.set_private_data(private_data_of(param))) {
    // librdmacm fails the QP after a failed accept, so the peer is told at once.
    cm_.manager(id.device).reject(host_.now(), id.connection, cm::Rej::consumer);
    return above_limit("rdma_accept: private_data_len", param.private_data_len,
                       cm::private_bytes(reply.type));
  }
  cm_.manager(id.device).accept(host_.now(), id.connection, reply);
  id.uid = body.uid;
  return 0;
}

int CmCommand::reject(CmId& id, const rdma_ucm_reject& body) {
  const cm::Rej reason = body.reason == 0 ? cm::Rej::consumer : cm::Rej{body.reason};
  if (reason != cm::Rej::consumer && reason != cm::Rej::vendor_option) {
    return invalid("rdma_reject: reason", body.reason);
  }
  const size_t room = cm::private_bytes(id.is_datagram() ? cm::Type::sidr_rep : cm::Type::rej);
  if (body.private_data_len > room) {
    return above_limit("rdma_reject: private_data_len", body.private_data_len, room);
  }
  if (id.state == State::connected &&
      cm_.manager(id.device).reject(host_.now(), id.connection, reason, private_data_of(body))) {
    return 0;
  }
  return wrong_state("rdma_reject: nothing waits for an answer; the peer may have given up");
}

// As on Linux, it is no error if the connection never came up or is already over.
int CmCommand::disconnect(CmId& id, const rdma_ucm_disconnect& /*body*/) {
  if (id.state != State::connected) return wrong_state("rdma_disconnect: the id never connected");
  cm_.manager(id.device).disconnect(host_.now(), id.connection);
  return 0;
}

int CmCommand::notify(CmId& id, const rdma_ucm_notify& body) {
  if (AsyncEvent{body.event} != AsyncEvent::communication_established) {
    return invalid("rdma_notify: event", body.event);
  }
  if (id.state == State::connected) {
    if (cm_.manager(id.device).notify(id.connection)) return 0;
    if (cm_.connection_of(id).state == cm::State::established) return EISCONN;
  }
  return wrong_state("rdma_notify: the id is not waiting for an RTU");
}

int CmCommand::init_qp_attr(CmId& id, const rdma_ucm_init_qp_attr& body) {
  if (body.qp_state > static_cast<uint32_t>(QpState::error)) {
    return invalid("rdma_init_qp_attr: qp_state", body.qp_state);
  }
  if (!id.on_device) return wrong_state("rdma_init_qp_attr: the id is not bound to the device");
  const cm::Connection* connection =
      id.state == State::connected ? &cm_.connection_of(id) : nullptr;
  const auto attributes =
      ucma::qp_attributes(devices_, id, connection, static_cast<QpState>(body.qp_state));
  if (attributes) return respond(bytes_of(*attributes));
  return wrong_state(
      "rdma_init_qp_attr: it gives INIT, and RTR and RTS from the peer's REQ or REP until the "
      "connection ends");
}

}  // namespace uroce::verbs
