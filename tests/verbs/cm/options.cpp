// cm-check options: binds, private data, negotiation and the other corners of rdma_cm.
#include <arpa/inet.h>

#include <numeric>
#include <utility>

#include "tests/verbs/cm/cm.hpp"

namespace check {
namespace {

using Host = const std::string&;

constexpr int rejected_by_consumer = 28;
constexpr int invalid_service_id = 8;

std::string wildcard_for(Host host) { return host.find(':') == host.npos ? "0.0.0.0" : "::"; }

int bind_to(rdma_cm_id* id, Host host, uint16_t port) {
  return rdma_bind_addr(id, Address(host, port).get());
}

// An id with a channel of its own, and a QP once it has a device.
struct Side {
  void add_qp() {
    cq = make_cq(id->verbs, 2 * queue_depth);
    make_qp(id, nullptr, cq);
  }
  void dial(Host host, uint16_t port, rdma_conn_param parameters = default_parameters()) {
    prepare(host, port);
    must(rdma_connect(id, &parameters), "rdma_connect");
  }
  void prepare(Host host, uint16_t port) {
    id = make_id(channel);
    must(rdma_resolve_addr(id, nullptr, Address(host, port).get(), resolve_ms),
         "rdma_resolve_addr");
    channel.expect(RDMA_CM_EVENT_ADDR_RESOLVED);
    must(rdma_resolve_route(id, resolve_ms), "rdma_resolve_route");
    channel.expect(RDMA_CM_EVENT_ROUTE_RESOLVED);
    add_qp();
  }

  Channel channel;
  Cq cq;
  Id id;
};

struct Call {
  explicit Call(Host local, int backlog = 8) {
    must(bind_to(listener, local, 0), "rdma_bind_addr");
    must(rdma_listen(listener, backlog), "rdma_listen");
  }
  Event ring(Host host, const rdma_conn_param& parameters = default_parameters()) {
    client.dial(host, port_of(listener), parameters);
    Event request = server.channel.expect(RDMA_CM_EVENT_CONNECT_REQUEST);
    server.id = Id(request.id, "the request's id");
    expect(request.listener == listener, "the request names another listener");
    return request;
  }
  // Returns the client's event.
  Event answer(rdma_conn_param parameters = default_parameters()) {
    server.add_qp();
    must(rdma_accept(server.id, &parameters), "rdma_accept");
    Event established = client.channel.expect(RDMA_CM_EVENT_ESTABLISHED);
    server.channel.expect(RDMA_CM_EVENT_ESTABLISHED);
    return established;
  }

  Side server;
  Id listener = make_id(server.channel);
  Side client;
};

void expect_connects(Host local, Host host) {
  Call call(local);
  call.ring(host);
  call.answer();
  expect_eq(ntohs(rdma_get_dst_port(call.server.id)), port_of(call.client.id), "the client's port");
  expect_eq(port_of(call.server.id), port_of(call.listener), "the server's port");
  post_receive(call.client.id->qp, ibv_sge{});
  post(call.server.id->qp, request(IBV_WR_SEND, {}));
  expect_completion(call.client.cq);
  expect_completion(call.server.cq);
  must(rdma_disconnect(call.server.id), "rdma_disconnect");
  call.client.channel.expect(RDMA_CM_EVENT_DISCONNECTED);
  must(rdma_disconnect(call.client.id), "rdma_disconnect in reply");
  call.server.channel.expect(RDMA_CM_EVENT_DISCONNECTED);
}

void only_a_specific_bind_has_a_device(Host host) {
  const Channel channel;
  const Id any = make_id(channel), specific = make_id(channel);
  must(bind_to(any, wildcard_for(host), 0), "a wildcard bind");
  must(bind_to(specific, host, 0), "a specific bind");
  expect(any->verbs == nullptr, "a wildcard bind chose a device");
  expect(specific->verbs != nullptr, "a specific bind chose no device");
  expect(port_of(any) != 0 && port_of(specific) != 0, "no ephemeral port was chosen");
  expect(port_of(any) != port_of(specific), "an ephemeral port was given twice");
}

void port_has_one_owner(Host host) {
  const Channel channel;
  Id owner = make_id(channel);
  must(bind_to(owner, host, 0), "the first bind");
  const uint16_t port = port_of(owner);
  expect_errno(bind_to(make_id(channel), host, port), EADDRINUSE, "a second bind");
  expect_errno(bind_to(make_id(channel), wildcard_for(host), port), EADDRNOTAVAIL,
               "a wildcard bind over a specific one");
  owner.reset();
  must(bind_to(make_id(channel), host, port), "a bind after the owner has gone");
}

void reuseaddr_shares_a_port_until_it_listens(Host host) {
  const Channel channel;
  const auto reusing = [&] {
    Id id = make_id(channel);
    int on = 1;
    must(rdma_set_option(id, RDMA_OPTION_ID, RDMA_OPTION_ID_REUSEADDR, &on, sizeof on),
         "REUSEADDR");
    return id;
  };
  const Id first = reusing();
  Id second = reusing();
  must(bind_to(first, host, 0), "the first bind");
  const uint16_t port = port_of(first);
  must(bind_to(second, host, port), "a second bind with REUSEADDR");
  expect_errno(bind_to(make_id(channel), host, port), EADDRINUSE, "a bind without REUSEADDR");
  expect_errno(rdma_listen(first, 1), EADDRINUSE, "listening on a shared port");
  second.reset();
  must(rdma_listen(first, 1), "listening alone");
  expect_errno(bind_to(reusing(), host, port), EADDRINUSE, "a bind to a listener's port");
}

// Linux drops the excess request so that it is sent again; rejecting it is as good.
void backlog_bounds_unread_requests(Host host) {
  Call call(host, 2);
  const Channel& channel = call.server.channel;
  std::array<Side, 3> clients;
  for (Side& client : clients) client.dial(host, port_of(call.listener));
  const auto refusal = clients[2].channel.next(0.5);
  std::vector<Id> requests;
  while (const auto event = channel.next(0)) requests.emplace_back(event->id, "the request's id");
  expect_eq(requests.size(), 2, "the number of queued requests");
  if (refusal) {
    expect_eq(refusal->type, RDMA_CM_EVENT_REJECTED, "the excess client's event");
    call.ring(host);
  } else {
    requests.emplace_back(channel.expect(RDMA_CM_EVENT_CONNECT_REQUEST).id, "the request's id");
  }
}

std::vector<uint8_t> counting(size_t size, uint8_t from) {
  std::vector<uint8_t> bytes(size);
  std::iota(bytes.begin(), bytes.end(), from);
  return bytes;
}

rdma_conn_param carrying(const std::vector<uint8_t>& data) {
  rdma_conn_param parameters = default_parameters();
  parameters.private_data = data.data();
  parameters.private_data_len = static_cast<uint8_t>(data.size());
  return parameters;
}

// The sizes are the most that a REQ, a REP and a REJ can carry.
void private_data_goes_both_ways(Host host) {
  Call call(host);
  auto asked = counting(56, 1), answered = counting(196, 7);
  Event request = call.ring(host, carrying(asked));
  expect_bytes(request.private_data, asked);
  Event reply = call.answer(carrying(answered));
  expect_bytes(reply.private_data, answered);
}

void reject_carries_private_data(Host host) {
  Call call(host);
  auto excuse = counting(148, 3);
  call.ring(host);
  must(rdma_reject(call.server.id, excuse.data(), 148), "rdma_reject");
  Event event = call.client.channel.expect(RDMA_CM_EVENT_REJECTED);
  expect_eq(event.status, rejected_by_consumer, "the reason");
  expect_bytes(event.private_data, excuse);
}

void port_without_a_listener_rejects(Host host) {
  Side client;
  const Id bound = make_id(client.channel);
  must(bind_to(bound, host, 0), "rdma_bind_addr");
  client.dial(host, port_of(bound));
  expect_eq(client.channel.expect(RDMA_CM_EVENT_REJECTED).status, invalid_service_id, "the reason");
}

void depths_are_negotiated(Host host) {
  Call call(host);
  const Event request = call.ring(host, {.responder_resources = 4, .initiator_depth = 16});
  expect_eq(request.responder_resources, 16, "the request's responder_resources");
  expect_eq(request.initiator_depth, 4, "the request's initiator_depth");
  const Event reply = call.answer({.responder_resources = 8, .initiator_depth = 2});
  expect_eq(reply.responder_resources, 2, "the reply's responder_resources");
  expect_eq(reply.initiator_depth, 8, "the reply's initiator_depth");
  const ibv_qp_attr server = query(call.server.id->qp), client = query(call.client.id->qp);
  expect_eq(server.max_dest_rd_atomic, 8, "the server's max_dest_rd_atomic");
  expect_eq(server.max_rd_atomic, 2, "the server's max_rd_atomic");
  expect_eq(client.max_dest_rd_atomic, 2, "the client's max_dest_rd_atomic");
  expect_eq(client.max_rd_atomic, 8, "the client's max_rd_atomic");
}

void migration_moves_queued_and_later_events(Host host) {
  const Channel from, to;
  const Id id = make_id(from);
  must(rdma_resolve_addr(id, nullptr, Address(host, 1).get(), resolve_ms), "rdma_resolve_addr");
  expect(readable(from.fd(), patience), "the address was not resolved");
  must(rdma_migrate_id(id, to), "rdma_migrate_id");
  to.expect(RDMA_CM_EVENT_ADDR_RESOLVED);
  must(rdma_resolve_route(id, resolve_ms), "rdma_resolve_route");
  to.expect(RDMA_CM_EVENT_ROUTE_RESOLVED);
  expect(!readable(from.fd(), quiet), "the old channel is still readable");
}

void nonblocking_channel_says_eagain(Host host) {
  const Channel channel;
  set_nonblocking(channel.fd());
  rdma_cm_event* event = nullptr;
  expect_errno(rdma_get_cm_event(channel, &event), EAGAIN, "reading an empty channel");
  Id id = make_id(channel);
  must(rdma_resolve_addr(id, nullptr, Address(host, 1).get(), resolve_ms), "rdma_resolve_addr");
  channel.expect(RDMA_CM_EVENT_ADDR_RESOLVED);
  must(rdma_resolve_route(id, resolve_ms), "rdma_resolve_route");
  expect(readable(channel.fd(), patience), "the route was not resolved");
  id.reset();
  expect(!readable(channel.fd(), 0), "a destroyed id's event is still queued");
  expect_errno(rdma_get_cm_event(channel, &event), EAGAIN, "reading the emptied channel");
}

// rdma_create_ep makes synchronous ids; each is migrated before a call that would block.
void getaddrinfo_makes_endpoints(Host host) {
  const auto endpoint = [&](Side& side, uint16_t port, int flags) {
    const rdma_addrinfo hints{.ai_flags = flags, .ai_port_space = RDMA_PS_TCP};
    rdma_addrinfo* found = nullptr;
    must(rdma_getaddrinfo(host.c_str(), std::to_string(port).c_str(), &hints, &found),
         "rdma_getaddrinfo");
    rdma_cm_id* id = nullptr;
    const int result = rdma_create_ep(&id, found, nullptr, nullptr);
    rdma_freeaddrinfo(found);
    must(result, "rdma_create_ep");
    side.id = Id(id, "rdma_create_ep");
    must(rdma_migrate_id(id, side.channel), "rdma_migrate_id");
  };
  Side server, client;
  endpoint(server, 0, RAI_PASSIVE);
  must(rdma_listen(server.id, 1), "rdma_listen");
  endpoint(client, port_of(server.id), 0);
  client.add_qp();
  must(rdma_connect(client.id, nullptr), "rdma_connect");
  const Id request(server.channel.expect(RDMA_CM_EVENT_CONNECT_REQUEST).id, "the request's id");
  expect_eq(ntohs(rdma_get_dst_port(request)), port_of(client.id), "the client's port");
}

// Only an id whose QP its program manages may offer options of its own.
void ece_goes_both_ways(Host host) {
  const auto expect_offered = [](rdma_cm_id* id, ibv_ece expected) {
    ibv_ece ece{};
    must(rdma_get_remote_ece(id, &ece), "rdma_get_remote_ece");
    expect_eq(ece.vendor_id, expected.vendor_id, "the vendor");
    expect_eq(ece.options, expected.options, "the options");
  };
  // librdmacm answers in the name of the vendor that asked.
  ibv_ece asked{0x123456, 0x89abcdef, 0}, granted{asked.vendor_id, 0x80000001, 0};
  Call call(host);
  call.client.prepare(host, port_of(call.listener));
  rdma_conn_param parameters = default_parameters();
  parameters.qp_num = call.client.id->qp->qp_num;
  const Qp own(std::exchange(call.client.id->qp, nullptr), "the client's QP");
  must(rdma_set_local_ece(call.client.id, &asked), "rdma_set_local_ece");
  must(rdma_connect(call.client.id, &parameters), "rdma_connect");
  call.server.id = Id(call.server.channel.expect(RDMA_CM_EVENT_CONNECT_REQUEST).id, "the request");
  expect_offered(call.server.id, asked);
  call.server.add_qp();
  parameters.qp_num = call.server.id->qp->qp_num;
  const Qp servers(std::exchange(call.server.id->qp, nullptr), "the server's QP");
  must(rdma_set_local_ece(call.server.id, &granted), "rdma_set_local_ece");
  must(rdma_accept(call.server.id, &parameters), "rdma_accept");
  call.client.channel.expect(RDMA_CM_EVENT_CONNECT_RESPONSE);
  expect_offered(call.client.id, granted);
}

// The seconds from the client's disconnect to the server's event. The server has one completion,
// of a Send or of a receive, which it polls meanwhile or only afterwards.
double time_to_disconnect(Host host, bool server_sends, bool polls) {
  Call call(host);
  call.ring(host);
  call.answer();
  post_receive((server_sends ? call.client : call.server).id->qp, ibv_sge{});
  post((server_sends ? call.server : call.client).id->qp, request(IBV_WR_SEND, {}));
  expect_completion(call.client.cq);
  const double started = now();
  must(rdma_disconnect(call.client.id), "rdma_disconnect");
  call.client.channel.expect(RDMA_CM_EVENT_DISCONNECTED);
  if (polls) expect_completion(call.server.cq);
  call.server.channel.expect(RDMA_CM_EVENT_DISCONNECTED);
  const double taken = now() - started;
  if (!polls) expect_completion(call.server.cq);
  return taken;
}

void disconnected_waits_for_an_unread_completion(Host host, bool server_sends) {
  constexpr double longest_wait = 0.5;
  expect(time_to_disconnect(host, server_sends, false) >= longest_wait,
         "DISCONNECTED overtook a completion");
  expect(wait_until([&] { return time_to_disconnect(host, server_sends, true) < longest_wait; }),
         "DISCONNECTED still waits once the completion is polled");
}

}  // namespace

Cases order_cases(const std::string& host) {
  return {
      {"unread_receive", [=] { disconnected_waits_for_an_unread_completion(host, false); }},
      {"unread_send", [=] { disconnected_waits_for_an_unread_completion(host, true); }},
  };
}

Cases option_cases(const std::string& host) {
  const auto on_host = [&](void (*body)(Host)) { return [=] { body(host); }; };
  return {
      {"bind_specific", [=] { expect_connects(host, host); }},
      {"bind_wildcard", [=] { expect_connects(wildcard_for(host), host); }},
      {"bind_ephemeral", on_host(only_a_specific_bind_has_a_device)},
      {"bind_in_use", on_host(port_has_one_owner)},
      {"reuseaddr", on_host(reuseaddr_shares_a_port_until_it_listens)},
      {"backlog", on_host(backlog_bounds_unread_requests)},
      {"private_data", on_host(private_data_goes_both_ways)},
      {"reject_private_data", on_host(reject_carries_private_data)},
      {"no_listener", on_host(port_without_a_listener_rejects)},
      {"depths", on_host(depths_are_negotiated)},
      {"migrate", on_host(migration_moves_queued_and_later_events)},
      {"nonblocking", on_host(nonblocking_channel_says_eagain)},
      {"getaddrinfo", on_host(getaddrinfo_makes_endpoints)},
      {"ece", on_host(ece_goes_both_ways)},
  };
}

}  // namespace check
