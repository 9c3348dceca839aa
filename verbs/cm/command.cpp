#include "verbs/cm/command.hpp"

#include <algorithm>

namespace uroce::verbs {

int CmCommand::run(Bytes request) {
  if (request.size() < sizeof header_) return invalid("rdma_cm: command length", request.size());
  header_ = load<rdma_ucm_cmd_hdr>(request.data());
  const Bytes rest = request.subspan(sizeof header_);
  if (header_.in > rest.size()) return above_limit("rdma_cm: hdr.in", header_.in, rest.size());
  body_ = rest.first(header_.in);
  appended_ = rest.subspan(header_.in);
  return dispatch();
}

// Fields that an older library does not send read as 0; those of a newer one are left unread.
int CmCommand::read_body(MutableBytes body, Sizes sizes) {
  if (body_.size() < sizes.in) return invalid("rdma_cm: hdr.in", header_.in);
  if (header_.out < sizes.out) return invalid("rdma_cm: hdr.out", header_.out, ENOSPC);
  std::copy_n(body_.begin(), std::min(body.size(), body_.size()), body.begin());
  return 0;
}

template <class Body>
int CmCommand::call(int (CmCommand::*handler)(const Body&), Sizes sizes) {
  Body body{};
  if (const int error = read_body({reinterpret_cast<uint8_t*>(&body), sizeof body}, sizes)) {
    return error;
  }
  return (this->*handler)(body);
}

template <class Body>
int CmCommand::call(int (CmCommand::*handler)(CmId&, const Body&), Sizes sizes) {
  Body body{};
  if (const int error = read_body({reinterpret_cast<uint8_t*>(&body), sizeof body}, sizes)) {
    return error;
  }
  const auto entry = channel_.ids_.find(body.id);
  if (entry == channel_.ids_.end()) {
    return unknown_handle("rdma_cm: id", body.id, process_.ids.find(body.id) ? EINVAL : ENOENT);
  }
  CmId& id = *entry->second;
  if (id.state == State::removed && header_.cmd != RDMA_USER_CM_CMD_DESTROY_ID) {
    return device_gone(id);
  }
  if (id.on_device) concerned_ = &devices_[id.device];
  return (this->*handler)(id, body);
}

int CmCommand::dispatch() {
  using C = CmCommand;
  constexpr size_t word = sizeof(uint32_t);
  switch (header_.cmd) {
    case RDMA_USER_CM_CMD_CREATE_ID: return call(&C::create_id, {sizeof(rdma_ucm_create_id), word});
    case RDMA_USER_CM_CMD_DESTROY_ID:
      return call(&C::destroy_id, {sizeof(rdma_ucm_destroy_id), word});
    case RDMA_USER_CM_CMD_MIGRATE_ID:
      return call(&C::migrate_id, {sizeof(rdma_ucm_migrate_id), word});
    case RDMA_USER_CM_CMD_GET_EVENT:
      return call(&C::get_event,
                  {sizeof(rdma_ucm_get_event), offsetof(rdma_ucm_event_resp, reserved)});
    case RDMA_USER_CM_CMD_SET_OPTION: return call(&C::set_option);
    case RDMA_USER_CM_CMD_BIND_IP: return call(&C::bind_ip);
    case RDMA_USER_CM_CMD_LISTEN: return call(&C::listen);
    case RDMA_USER_CM_CMD_RESOLVE_IP: return call(&C::resolve_ip);
    case RDMA_USER_CM_CMD_RESOLVE_ROUTE: return call(&C::resolve_route);
    case RDMA_USER_CM_CMD_QUERY_ROUTE:
      return call(&C::query_route,
                  {sizeof(rdma_ucm_query), offsetof(rdma_ucm_query_route_resp, ibdev_index)});
    case RDMA_USER_CM_CMD_JOIN_IP_MCAST:
      return call(&C::join, {sizeof(rdma_ucm_join_ip_mcast), word});
    case RDMA_USER_CM_CMD_LEAVE_MCAST: return call(&C::leave, {sizeof(rdma_ucm_destroy_id), word});
    case RDMA_USER_CM_CMD_CONNECT: return call(&C::connect, {offsetof(rdma_ucm_connect, ece), 0});
    case RDMA_USER_CM_CMD_ACCEPT: return call(&C::accept, {offsetof(rdma_ucm_accept, ece), 0});
    case RDMA_USER_CM_CMD_REJECT: return call(&C::reject);
    case RDMA_USER_CM_CMD_DISCONNECT: return call(&C::disconnect);
    case RDMA_USER_CM_CMD_NOTIFY: return call(&C::notify);
    case RDMA_USER_CM_CMD_INIT_QP_ATTR:
      return call(&C::init_qp_attr, {sizeof(rdma_ucm_init_qp_attr), sizeof(ib_uverbs_qp_attr)});
    case ucma::write_event: return call(&C::write_event);
    case ucma::resolve_ib_service:
      return unsupported("rdma_resolve_addrinfo: RAI_SA needs InfiniBand, and its command",
                         header_.cmd, EOPNOTSUPP);
    // Every program probes for AF_IB with this, so it is no incident. The refusal makes librdmacm
    // use the _IP commands.
    case RDMA_USER_CM_CMD_BIND: return EINVAL;
    default:
      return unsupported("rdma_cm: command", header_.cmd,
                         header_.cmd <= RDMA_USER_CM_CMD_JOIN_MCAST ? ENOSYS : EINVAL);
  }
}

int CmCommand::create_id(const rdma_ucm_create_id& body) {
  CmId id{.owner = channel_.owner_,
          .view = channel_.view_,
          .space = PortSpace{body.ps},
          .uid = body.uid};
  switch (id.space) {
    case PortSpace::tcp: id.qp_type = QpType::rc; break;
    case PortSpace::udp:
    case PortSpace::ipoib: id.qp_type = QpType::ud; break;
    case PortSpace::ib: id.qp_type = QpType{body.qp_type}; break;
    default: return invalid("rdma_create_id: ps", body.ps);
  }
  if (!is_reliable(id.qp_type) && id.qp_type != QpType::uc && id.qp_type != QpType::ud) {
    return unsupported("rdma_create_id: qp_type", body.qp_type, EINVAL);
  }
  if (const Objection quota = cm_.check_id_quota(process_, id.owner.uid))
    return refuse(ENOMEM, *quota);
  CmId& made = cm_.create(process_, std::move(id));
  channel_.add(made);
  return respond(bytes_of(made.handle));
}

// librdmacm waits until as many events are acknowledged, so unread ones must not count.
int CmCommand::destroy_id(CmId& id, const rdma_ucm_destroy_id& /*body*/) {
  respond(bytes_of(id.events_reported));
  cm_.destroy(id);
  return 0;
}

int CmCommand::migrate_id(const rdma_ucm_migrate_id& body) {
  const auto old = appended_.size() == sizeof(uint64_t)
                       ? process_.channels.find(load<uint64_t>(appended_.data()))
                       : process_.channels.end();
  if (old == process_.channels.end()) return unknown_handle("rdma_migrate_id: fd", body.fd);
  const auto entry = old->second->ids_.find(body.id);
  if (entry == old->second->ids_.end()) return unknown_handle("rdma_migrate_id: id", body.id);
  CmId& id = *entry->second;
  if (id.state == State::removed) return device_gone(id);
  channel_.add(id, old->second->remove(id));
  return respond(bytes_of(id.events_reported));
}

int CmCommand::get_event(const rdma_ucm_get_event& /*body*/) {
  if (channel_.events_.empty()) return EAGAIN;
  const CmChannel::Event event = channel_.take(channel_.events_.begin()->first);
  ++event.id->events_reported;
  if (event.requester != nullptr) {
    --event.id->unread_requests;
    channel_.add(*event.requester);
  }
  return respond(bytes_of(event.body));
}

int CmCommand::write_event(CmId& id, const ucma::WriteEvent& body) {
  if (body.event != CmEventType::user && body.event != CmEventType::internal)
    return invalid("rdma_write_cm_event: event", static_cast<uint32_t>(body.event));
  if (id.uid == 0) return wrong_state("rdma_write_cm_event: the id has not been accepted");
  if (const Objection quota = cm_.check_event_quota(process_)) return refuse(ENOMEM, *quota);
  rdma_ucm_event_resp event = ucma::event(body.event, body.status);
  store(&event.param, body.argument);
  channel_.post(id, event);
  return 0;
}

int CmCommand::set_option(CmId& id, const rdma_ucm_set_option& body) {
  constexpr uint8_t longest_ack_timeout = 31;
  if (body.level != RDMA_OPTION_ID)
    return unsupported("rdma_set_option: level", body.level, ENOSYS);
  if (body.optname > RDMA_OPTION_ID_ACK_TIMEOUT) {
    return unsupported("rdma_set_option: optname", body.optname, ENOSYS);
  }
  const bool is_flag =
      body.optname == RDMA_OPTION_ID_REUSEADDR || body.optname == RDMA_OPTION_ID_AFONLY;
  if (body.optlen != (is_flag ? sizeof(int) : 1) || appended_.size() != body.optlen) {
    return invalid("rdma_set_option: optlen", body.optlen);
  }
  const bool on = is_flag && load<int>(appended_.data()) != 0;
  const uint8_t byte = appended_[0];
  switch (body.optname) {
    case RDMA_OPTION_ID_TOS: id.traffic_class = byte; break;
    case RDMA_OPTION_ID_REUSEADDR:
      if (on ? id.state == State::listening : id.state != State::idle) {
        return wrong_state("rdma_set_option: it is too late to change REUSEADDR");
      }
      id.reuse_address = on;
      break;
    case RDMA_OPTION_ID_AFONLY:
      if (id.state > State::bound) {
        return wrong_state("rdma_set_option: it is too late to change AFONLY");
      }
      id.family_only = on;
      break;
    default:
      if (id.qp_type != QpType::rc && id.qp_type != QpType::xrc_send)
        return wrong_state("rdma_set_option: ACK_TIMEOUT is for RC and XRC_SEND");
      if (byte > longest_ack_timeout) {
        return above_limit("rdma_set_option: ACK_TIMEOUT", byte, longest_ack_timeout);
      }
      id.ack_timeout = byte;
  }
  return 0;
}

int CmCommand::respond(Bytes bytes) {
  const Bytes fitting = bytes.first(std::min<size_t>(bytes.size(), header_.out));
  response_.assign(fitting.begin(), fitting.end());
  return 0;
}

int CmCommand::refuse(int error, const Refusal& refusal, const Ip& address) {
  const Incident incident{.refusal = refusal, .owner = channel_.owner_, .address = address};
  if (concerned_ != nullptr) {
    concerned_->report(incident);
  } else {
    host_.report(incident);
  }
  return error;
}

int CmCommand::invalid(const char* field, uint64_t actual, int error) {
  return refuse(error, {.reason = Reason::verb_invalid, .actual = actual, .field = field});
}

int CmCommand::above_limit(const char* field, uint64_t actual, uint64_t limit) {
  return refuse(
      EINVAL,
      {.reason = Reason::cm_above_limit, .expected = limit, .actual = actual, .field = field});
}

int CmCommand::unsupported(const char* field, uint64_t actual, int error) {
  return refuse(error, {.reason = Reason::verb_unsupported, .actual = actual, .field = field});
}

int CmCommand::unknown_handle(const char* field, uint64_t actual, int error) {
  return refuse(error, {.reason = Reason::verb_unknown_handle, .actual = actual, .field = field});
}

int CmCommand::wrong_state(const char* what) {
  return refuse(EINVAL, {.reason = Reason::cm_wrong_state, .field = what});
}

int CmCommand::device_gone(const CmId& id) {
  concerned_ = &devices_[id.device];
  return refuse(ENXIO,
                {.reason = Reason::cm_wrong_state,
                 .field = "rdma_cm: the id's device was removed, so it can only be destroyed"});
}

}  // namespace uroce::verbs
