// Creating, modifying, querying and destroying QPs.
#include "verbs/uverbs/call.hpp"

namespace uroce::verbs {
namespace {

using transport::Engine;
namespace attr = qp::attr;

bool is_xrc_sender(const ib_uverbs_create_qp& request) {
  return QpType{request.qp_type} == QpType::rc && request.is_srq != 0 &&
         request.srq_handle == protocol::xrc_send_mark;
}

Qp::Uses uses_of(Context& context, const ib_uverbs_create_qp& request) {
  Qp::Uses uses{.domain = &context.pds.at(request.pd_handle, "ibv_create_qp: pd"),
                .send_cq = &context.cqs.at(request.send_cq_handle, "ibv_create_qp: send_cq")};
  if (is_xrc_sender(request)) return uses;
  uses.receive_cq = &context.cqs.at(request.recv_cq_handle, "ibv_create_qp: recv_cq");
  if (request.is_srq == 0) return uses;
  uses.srq = &context.srqs.at(request.srq_handle, "ibv_create_qp: srq");
  require(!uses.srq->xrc, "ibv_create_qp: an XRC SRQ serves only its domain, and srq",
          request.srq_handle);
  return uses;
}

void check_creation(const Call& call, const ib_uverbs_create_qp& request) {
  if (request.qp_type < static_cast<uint8_t>(QpType::rc) ||
      request.qp_type > static_cast<uint8_t>(QpType::ud)) {
    throw Refused::unsupported("ibv_create_qp: qp_type", request.qp_type);
  }
  if (call.is_extended()) {
    const auto extra = call.request<ib_uverbs_ex_create_qp>();
    if (extra.comp_mask != 0)
      throw Refused::unsupported("ibv_create_qp_ex: comp_mask", extra.comp_mask);
    if (extra.create_flags != 0)
      throw Refused::unsupported("ibv_create_qp_ex: create_flags", extra.create_flags);
  }
  require_at_most(limits::queue_depth, "ibv_create_qp: cap.max_send_wr", request.max_send_wr);
  require_at_most(limits::sges, "ibv_create_qp: cap.max_send_sge", request.max_send_sge);
  require_at_most(limits::inline_bytes, "ibv_create_qp: cap.max_inline_data",
                  request.max_inline_data);
  if (request.is_srq != 0) return;
  require_at_most(limits::queue_depth, "ibv_create_qp: cap.max_recv_wr", request.max_recv_wr);
  require_at_most(limits::sges, "ibv_create_qp: cap.max_recv_sge", request.max_recv_sge);
}

// SGEs and inline bytes share a slot, so asking for more of one gives more of the other.
qp::Setup make_queues(Context& context, const ib_uverbs_create_qp& request, Qp& qp) {
  const auto data_bytes =
      std::max<uint32_t>(request.max_send_sge * sizeof(Sge), request.max_inline_data);
  qp.send_block = {context.arena, qp::Setup::send_shape_for(request.max_send_wr, 0, data_bytes)};
  if (request.is_srq == 0) {
    qp.receive_block = {context.arena,
                        qp::ReceiveQueue::shape_for(request.max_recv_wr, request.max_recv_sge)};
    qp.receives.emplace(qp.receive_block.ring(), request.max_recv_sge, qp.domain->pd,
                        qp::Observer::nobody());
  }
  qp::ReceiveQueue* const shared = qp.srq.get() != nullptr ? &qp.srq->queue : nullptr;
  return {.type = is_xrc_sender(request) ? QpType::xrc_send : QpType{request.qp_type},
          .pd = qp.domain->pd,
          .owner = context.owner,
          .keys = &context.keys,
          .observer = &qp,
          .send_ring = qp.send_block.ring(),
          .max_send_sges = data_bytes / uint32_t{sizeof(Sge)},
          .max_inline = data_bytes,
          .signal_all = request.sq_sig_all != 0,
          .receives = qp.receives ? &*qp.receives : shared,
          .shared_receives = shared != nullptr,
          .send_cq = &qp.send_cq->queue,
          .receive_cq = qp.receive_cq.get() != nullptr ? &qp.receive_cq->queue : nullptr};
}

template <class Response>
void describe_capacities(const Qp& qp, Response& response) {
  const qp::Setup& setup = qp.endpoint->qp;
  response.max_send_wr = qp.target ? 0 : qp.send_block.ring().shape().capacity();
  response.max_send_sge = setup.max_send_sges;
  response.max_inline_data = setup.max_inline;
  response.max_recv_wr = qp.receives ? qp.receive_block.ring().shape().capacity() : 0;
  response.max_recv_sge = qp.receives ? qp.receives->max_sges() : 0;
}

// With a controlled Q_Key a QP could speak as the host's CM. Only the shim knows of the capability,
// and its word counts only for the users who could as well start a daemon of their own.
void check_qkey(const Call& call, uint32_t qkey) {
  constexpr uint32_t controlled = 1U << 31;
  const uint32_t uid = call.context.owner.uid;
  const bool privileged =
      (call.note.value & protocol::Note::net_raw) != 0 && (uid == 0 || uid == geteuid());
  if ((qkey & controlled) == 0 || privileged) return;
  throw Refused::invalid("ibv_modify_qp: a Q_Key with its top bit set needs CAP_NET_RAW, and qkey",
                         qkey, EPERM);
}

// The checks that do not depend on the QP's state.
transport::Modification modification_of(const ib_uverbs_modify_qp& request, const PortInfo& port) {
  const uint32_t mask = request.attr_mask;
  const auto has = [&](uint32_t bit) { return (mask & bit) != 0; };
  if (has(attr::alternate_path))
    throw Refused::unsupported("ibv_modify_qp: IBV_QP_ALT_PATH in attr_mask", mask);
  if (has(attr::migration_state))
    require(request.path_mig_state == 0, "ibv_modify_qp: path_mig_state", request.path_mig_state);
  if (has(attr::port)) require(request.port_num == 1, "ibv_modify_qp: port_num", request.port_num);
  if (has(attr::pkey_index)) require_at_most(0, "ibv_modify_qp: pkey_index", request.pkey_index);
  uint32_t mtu = 0;
  if (has(attr::path_mtu)) {
    require(request.path_mtu >= 1 && request.path_mtu <= mtu_code(limits::mtu),
            "ibv_modify_qp: path_mtu", request.path_mtu);
    mtu = mtu_bytes(request.path_mtu);
    if (mtu > port.rdma_mtu)
      throw Refused(EINVAL, Refusal{Reason::path_mtu_above_link, port.rdma_mtu, mtu});
  }
  const qp::Attributes attributes{.access = request.qp_access_flags,
                                  .qkey = request.qkey,
                                  .mtu = mtu,
                                  .dest_qpn = Qpn{request.dest_qp_num},
                                  .rq_psn = Psn(request.rq_psn),
                                  .sq_psn = Psn(request.sq_psn),
                                  .timeout = request.timeout,
                                  .retry_count = request.retry_cnt,
                                  .rnr_retry = request.rnr_retry,
                                  .min_rnr_timer = request.min_rnr_timer,
                                  .max_rd_atomic = request.max_rd_atomic,
                                  .max_dest_rd_atomic = request.max_dest_rd_atomic,
                                  .notify_drained = request.en_sqd_async_notify != 0};
  if (const auto refusal = qp::check_values(attributes, mask)) throw Refused(EINVAL, refusal);
  return {mask, static_cast<QpState>(request.qp_state), attributes};
}

ib_uverbs_global_route route_of(const ib_uverbs_qp_dest& address) {
  ib_uverbs_global_route route{
      {}, address.flow_label, address.sgid_index, address.hop_limit, address.traffic_class, 0};
  std::ranges::copy(address.dgid, route.dgid);
  return route;
}

void describe_state(const transport::Endpoint& endpoint, ib_uverbs_query_qp_resp& response) {
  const qp::QueuePair& qp = endpoint.qp;
  const qp::Attributes& attributes = qp.attributes;
  response.qp_state = response.cur_qp_state = static_cast<uint8_t>(qp.state());
  response.qkey = attributes.qkey;
  response.rq_psn =
      (qp.state() >= QpState::rtr ? endpoint.expected_psn() : attributes.rq_psn).value();
  response.sq_psn = (qp.state() >= QpState::rts ? endpoint.next_psn() : attributes.sq_psn).value();
  response.dest_qp_num = raw(attributes.dest_qpn);
  response.qp_access_flags = attributes.access;
  response.path_mtu = mtu_code(attributes.mtu);
  response.sq_draining = endpoint.is_draining() ? 1 : 0;
  response.max_rd_atomic = attributes.max_rd_atomic;
  response.max_dest_rd_atomic = attributes.max_dest_rd_atomic;
  response.min_rnr_timer = attributes.min_rnr_timer;
  response.port_num = 1;
  response.timeout = attributes.timeout;
  response.retry_cnt = attributes.retry_count;
  response.rnr_retry = attributes.rnr_retry;
  response.sq_sig_all = qp.signal_all ? 1 : 0;
}

// The port's RDMA MTU leaves no room for an XRCETH in the longest packet over IPv6.
void check_room_for_xrceth(const transport::Modification& change, const PortInfo& port) {
  const uint32_t mtu = change.attributes.mtu;
  if (!change.path.destination.is_v4() &&
      mtu + limits::header_bytes + wire::xrceth_bytes > port.link_mtu) {
    throw Refused(EINVAL, Refusal{Reason::path_mtu_above_link, mtu / 2, mtu});
  }
}

Job create_own_qp(Call& call) {
  Context& context = call.context;
  const auto& request = call.plain_request<ib_uverbs_create_qp>();
  check_creation(call, request);
  const uint32_t handle = context.qps.next();
  auto made = std::make_unique<Qp>(context.async_events, request.user_handle,
                                   context.arena.page().qps[handle], uses_of(context, request));
  made->endpoint = std::make_shared<transport::Endpoint>(make_queues(context, request, *made),
                                                         &context.addresses);
  transport::Endpoint& endpoint = *made->endpoint;
  if (const auto refusal = context.host.claim_qpn(context.lcore, context.owner, endpoint.qp.qpn))
    throw Refused(ENOMEM, refusal);
  Qp& qp = context.qps.add(std::move(made));
  qp.slot.state = QpState::reset;
  qp.slot.qpn = endpoint.qp.qpn;
  qp.slot.send_cq = request.send_cq_handle;
  qp.slot.receive_cq = request.recv_cq_handle;
  qp.slot.send_ring = qp.send_block.place();
  qp.slot.receive_ring = (qp.srq.get() != nullptr ? qp.srq->block : qp.receive_block).place();

  ib_uverbs_create_qp_resp response{};
  response.qp_handle = handle;
  response.qpn = raw(endpoint.qp.qpn);
  describe_capacities(qp, response);
  call.respond(response, RingInfo(qp.receive_block.place()), RingInfo(qp.send_block.place()));
  co_await call.on_lcore([&](Engine& engine) { context.enter(handle, qp, engine); });
}

}  // namespace

Job create_qp(Call& call) {
  const QpType type{call.plain_request<ib_uverbs_create_qp>().qp_type};
  type == QpType::xrc_receive ? create_xrc_target(call) : create_own_qp(call);
  co_return;
}

Job modify_qp(Call& call) {
  const auto& request = call.request<ib_uverbs_modify_qp>();
  Qp& qp = call.context.qps.at(request.qp_handle, "ibv_modify_qp: the handle");
  if ((request.attr_mask & attr::qkey) != 0) check_qkey(call, request.qkey);
  transport::Modification change = modification_of(request, call.context.host.port());
  const bool has_address = (change.mask & attr::address) != 0;
  if (has_address) {
    change.path = co_await call.resolve(route_of(request.dest), request.dest.sl,
                                        request.dest.is_global != 0, request.dest.port_num);
    change.path.source_port = wire::source_port_for(change.path.flow_label, qp.endpoint->qp.qpn);
    if (qp.endpoint->qp.type == QpType::xrc_send)
      check_room_for_xrceth(change, call.context.host.port());
  }
  Objection refusal;
  bool too_late = false;
  co_await call.on_lcore([&](Engine& engine) {
    too_late = call.context.has_failed;
    if (!too_late) refusal = engine.modify(*qp.endpoint, change);
  });
  if (too_late) throw Refused(EIO, std::nullopt);
  if (refusal) throw Refused(EINVAL, refusal);
  if (has_address) qp.address() = request.dest;
}

Job limit_rate(Call& call) {
  const auto& request = call.request<protocol::LimitRate>();
  const Qp& qp = call.context.qps.at(request.qp, "ibv_modify_qp_rate_limit: the handle");
  const QpType type = qp.endpoint->qp.type;
  if (type == QpType::xrc_receive)
    throw Refused::unsupported("A rate limit for qp_type", static_cast<uint64_t>(type));
  co_await call.on_lcore([&](Engine& engine) {
    qp.endpoint->throttle.set_limit(static_cast<float>(request.kilobits) * 1000);
    engine.doorbell(*qp.endpoint);
  });
}

Job order_writes(Call& call) {
  const Qp& qp = call.context.qps.at(call.request<protocol::OrderWrites>().qp,
                                     "ibv_query_qp_data_in_order: the handle");
  co_await call.on_lcore([&](Engine&) { qp.endpoint->write_word_by_word(); });
}

Job query_qp(Call& call) {
  Qp& qp =
      call.context.qps.at(call.request<ib_uverbs_query_qp>().qp_handle, "ibv_query_qp: the handle");
  auto& response = call.response<ib_uverbs_query_qp_resp>();
  response.dest = qp.address();
  describe_capacities(qp, response);
  co_await call.on_lcore([&](Engine&) { describe_state(*qp.endpoint, response); });
}

Job destroy_qp(Call& call) {
  Context& context = call.context;
  const uint32_t handle = call.request<ib_uverbs_destroy_qp>().qp_handle;
  Qp& qp = context.qps.doomed(handle, "ibv_destroy_qp: the handle");
  if (!qp.groups.empty())
    throw Refused::busy("ibv_destroy_qp: the QP, through its multicast groups,", qp.groups.size());
  uint32_t events = 0;
  co_await call.on_lcore([&](Engine& engine) {
    context.leave(handle, qp, engine);
    events = qp.settle_events();
  });
  context.release_qpn(qp);
  context.qps.erase(handle);
  call.respond(events);
}

// The shim rings doorbells itself, and comes here only if the QP seems not to have reached RTS.
Job post_send(Call& call) {
  const uint32_t handle = call.request<ib_uverbs_post_send>().qp_handle;
  transport::Endpoint& endpoint =
      *call.context.qps.at(handle, "ibv_post_send: the handle").endpoint;
  QpState state{};
  co_await call.on_lcore([&](Engine& engine) {
    state = endpoint.qp.state();
    if (state < QpState::rts) {
      Engine::discard_posted(endpoint);
    } else {
      engine.doorbell(endpoint);
    }
  });
  if (state < QpState::rts)
    throw Refused(EINVAL, Refusal{Reason::post_before_rts, 0, static_cast<uint64_t>(state)});
}

}  // namespace uroce::verbs
