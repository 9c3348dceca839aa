#include "verbs/cm/abi.hpp"

#include <algorithm>
#include <cerrno>

#include "common/limits.hpp"
#include "qp/attributes.hpp"

namespace uroce::verbs::ucma {
namespace {

constexpr uint8_t port_number = 1;
constexpr uint8_t most_retries = 7;

namespace mask = qp::attr;

ib_uverbs_ah_attr address_of(const CmDevices& devices, const CmId& id, const wire::Path& path) {
  ib_uverbs_ah_attr address{};
  store(address.grh.dgid, devices.gid_for(path.destination));
  address.grh.flow_label = path.flow_label;
  // For an address that has gone, an index that ibv_modify_qp() refuses.
  address.grh.sgid_index =
      devices[id.device].gid_index(devices.gid_for(path.source)).value_or(UINT8_MAX);
  address.grh.hop_limit = path.hop_limit;
  if (path.vlan != wire::untagged) address.sl = path.marking().priority;
  address.grh.traffic_class = path.traffic_class;
  address.is_global = 1;
  address.port_num = port_number;
  return address;
}

template <class Param>
void put_private_data(Param& param, Bytes data) {
  std::ranges::copy(data, param.private_data);
  param.private_data_len = static_cast<uint8_t>(data.size());
}

// An event gives the depths as the receiver would use them: the other way round.
rdma_ucm_event_resp offer_event(CmEventType type, const cm::Message& message, Bytes data) {
  rdma_ucm_event_resp out = event(type);
  rdma_ucm_conn_param& param = out.param.conn;
  param.qp_num = raw(message.qpn);
  param.srq = message.srq;
  param.responder_resources = message.initiator_depth;
  param.initiator_depth = message.responder_resources;
  param.flow_control = message.flow_control;
  param.retry_count = message.retry_count;
  param.rnr_retry_count = message.rnr_retry_count;
  put_private_data(param, data);
  for (const uint8_t byte : message.vendor) out.ece.vendor_id = out.ece.vendor_id << 8 | byte;
  out.ece.attr_mod = message.vendor_options;
  return out;
}

rdma_ucm_event_resp request_event(const CmId& id, const cm::Message& request) {
  const Bytes data = request.private_data().subspan(cm::IpHeader::bytes);
  if (!id.is_datagram()) return offer_event(CmEventType::connect_request, request, data);
  rdma_ucm_event_resp out = event(CmEventType::connect_request);
  put_private_data(out.param.ud, data);
  return out;
}

rdma_ucm_event_resp reply_event(const CmDevices& devices, const CmId& id,
                                const cm::Message& reply) {
  if (!id.is_datagram()) {
    return offer_event(CmEventType::connect_response, reply, reply.private_data());
  }
  const bool found = reply.status == cm::SidrStatus::success;
  rdma_ucm_event_resp out = event(found ? CmEventType::established : CmEventType::unreachable,
                                  static_cast<int>(reply.status));
  put_private_data(out.param.ud, reply.private_data());
  if (found) {
    out.param.ud.qp_num = raw(reply.qpn);
    out.param.ud.qkey = reply.qkey;
    out.param.ud.ah_attr = address_of(devices, id, id.path);
  }
  return out;
}

cm::Service service_for(QpType type) {
  if (is_xrc(type)) return cm::Service::extended;
  return type == QpType::uc ? cm::Service::uc : cm::Service::rc;
}

uint8_t depth(uint8_t asked) { return std::min(asked, uint8_t{limits::rd_atomic}); }

}  // namespace

std::optional<SocketAddress> from_abi(const sockaddr_in6& address) {
  const uint16_t port = ntohs(address.sin6_port);
  if (address.sin6_family == AF_INET6) {
    return SocketAddress{AF_INET6, Ip::from_v6(&address.sin6_addr), port, address.sin6_scope_id};
  }
  if (address.sin6_family != AF_INET) return std::nullopt;
  const auto v4 = load<sockaddr_in>(&address);
  return SocketAddress{AF_INET, Ip::from_v4(&v4.sin_addr), port};
}

sockaddr_in6 to_abi(const SocketAddress& address) {
  sockaddr_in6 out{};
  if (address.family == AF_INET) {
    store(&out, sockaddr_in{AF_INET, htons(address.port), load<in_addr>(address.ip.v4())});
  } else {
    out = {address.family, htons(address.port), 0, load<in6_addr>(&address.ip), address.scope};
  }
  return out;
}

rdma_ucm_event_resp event(CmEventType type, int status) {
  rdma_ucm_event_resp out;
  // Braces would clear only the union's first member, and all of it goes to the client.
  std::memset(&out, 0, sizeof out);
  out.event = static_cast<uint32_t>(type);
  out.status = status;
  return out;
}

rdma_ucm_event_resp event(const CmDevices& devices, const CmId& id, const cm::Event& from) {
  using Kind = cm::Event::Kind;
  switch (from.kind) {
    case Kind::request: return request_event(id, from.message);
    case Kind::reply: return reply_event(devices, id, from.message);
    case Kind::established: return event(CmEventType::established);
    case Kind::timed_out: return event(CmEventType::unreachable, -ETIMEDOUT);
    case Kind::disconnected: return event(CmEventType::disconnected);
    case Kind::time_wait_exit: return event(CmEventType::time_wait_exit);
    case Kind::rejected: break;
  }
  rdma_ucm_event_resp out = event(CmEventType::rejected, static_cast<int>(from.message.reason));
  put_private_data(out.param.conn, from.message.private_data());
  return out;
}

rdma_ucm_event_resp join_event(const CmDevices& devices, const CmId& id, const Ip& group) {
  rdma_ucm_event_resp out = event(CmEventType::multicast_join);
  out.param.ud.qp_num = raw(multicast_qpn);
  out.param.ud.qkey = udp_qkey;
  out.param.ud.ah_attr =
      address_of(devices, id,
                 {.source = id.local.ip, .destination = group, .traffic_class = id.traffic_class});
  return out;
}

cm::Message message(cm::Type type, const CmId& id, const rdma_ucm_conn_param& param,
                    const rdma_ucm_ece& ece) {
  const auto vendor = [&](unsigned byte) {
    return static_cast<uint8_t>(ece.vendor_id >> 8 * byte);
  };
  return {.type = type,
          .service_id = cm::service_id(static_cast<uint16_t>(id.space), id.peer.port),
          .qpn = Qpn{param.qp_num & mask24},
          .qkey = id.is_datagram() ? udp_qkey : 0,
          .psn = id.receive_psn,
          .responder_resources = param.responder_resources,
          .initiator_depth = param.initiator_depth,
          .rnr_retry_count = std::min(param.rnr_retry_count, most_retries),
          .flow_control = param.flow_control != 0,
          .srq = param.srq != 0 || id.qp_type == QpType::xrc_receive,
          .vendor = {vendor(2), vendor(1), vendor(0)},
          .vendor_options = id.is_datagram() ? 0 : ece.attr_mod,
          .service = service_for(id.qp_type),
          .extended_service = is_xrc(id.qp_type) ? cm::xrc_service : uint8_t{0},
          .retry_count = std::min(param.retry_count, most_retries),
          .mtu = id.mtu,
          .ack_timeout = id.ack_timeout.value_or(cm::timing::ack)};
}

rdma_ucm_query_route_resp route(const CmDevices& devices, const CmId& id) {
  constexpr uint8_t exactly = 2;
  rdma_ucm_query_route_resp out{};
  out.src_addr = to_abi(id.local);
  out.dst_addr = to_abi(id.peer);
  if (!id.on_device) return out;

  out.node_guid = __builtin_bswap64(devices[id.device].node_guid());
  out.port_num = port_number;
  ib_user_path_rec& record = out.ib_route[0];
  store(record.sgid, devices.gid_for(id.local.ip));
  store(record.dgid, devices.gid_for(id.peer.ip));
  record.pkey = htons(devices[id.device].manager().pkey());
  if (id.state < CmId::State::route_resolved) return out;

  out.num_paths = record.numb_path = 1;
  record.reversible = 1;
  record.flow_label = htonl(id.path.flow_label);
  record.hop_limit = id.path.hop_limit;
  record.traffic_class = id.path.traffic_class;
  record.mtu = id.mtu;
  record.mtu_selector = record.packet_life_time_selector = exactly;
  record.packet_life_time = cm::timing::ack - 1;
  return out;
}

std::optional<ib_uverbs_qp_attr> qp_attributes(const CmDevices& devices, const CmId& id,
                                               const cm::Connection* connection, QpState state) {
  ib_uverbs_qp_attr out{};
  out.qp_state = static_cast<uint32_t>(state);
  out.port_num = port_number;
  if (connection == nullptr || id.is_datagram() || state == QpState::init) {
    out.qp_attr_mask = mask::state | mask::pkey_index | mask::port |
                       (id.is_datagram() ? mask::qkey : mask::access);
    if (id.is_datagram()) {
      out.qkey = udp_qkey;
    } else if (connection != nullptr) {
      const bool reads = is_reliable(id.qp_type) && connection->terms.responder_resources != 0;
      out.qp_access_flags = reads ? rights::remote : rights::remote_write;
    }
    return out;
  }
  if (connection->state == cm::State::req_sent || connection->state >= cm::State::time_wait) {
    return std::nullopt;
  }
  const cm::Terms& terms = connection->terms;
  // An XRC QP ignores those of the half that it lacks.
  const auto if_rc = [&](uint32_t bits) { return is_reliable(id.qp_type) ? bits : 0; };
  if (state == QpState::rtr) {
    // min_rnr_timer stays 0, the longest, as on Linux: programs count on it with few RNR retries.
    out.qp_attr_mask = mask::state | mask::address | mask::path_mtu | mask::dest_qpn |
                       mask::rq_psn | if_rc(mask::max_dest_rd_atomic | mask::min_rnr_timer);
    out.ah_attr = address_of(devices, id, connection->path);
    out.path_mtu = terms.mtu;
    out.dest_qp_num = raw(terms.peer_qpn);
    out.rq_psn = id.receive_psn.value();
    out.max_dest_rd_atomic = depth(terms.responder_resources);
    return out;
  }
  if (state != QpState::rts) return std::nullopt;
  out.qp_attr_mask =
      mask::state | mask::sq_psn |
      if_rc(mask::timeout | mask::retry_count | mask::rnr_retry | mask::max_rd_atomic);
  out.sq_psn = terms.send_psn.value();
  out.timeout = id.ack_timeout.value_or(terms.ack_timeout);
  out.retry_cnt = terms.retry_count;
  out.rnr_retry = terms.rnr_retry_count;
  out.max_rd_atomic = depth(terms.initiator_depth);
  return out;
}

}  // namespace uroce::verbs::ucma
