// A client that writes the rdma_cm ABI as librdmacm does.
#pragma once

#include "tests/unit/catch.hpp"
#include "tests/unit/cm_device.hpp"

namespace uroce::test {

struct CmClient {
  CmMachine& machine;
  uint64_t number;
  bool readable = false;
  std::vector<uint8_t> response;
  verbs::CmChannel channel;

  CmClient(CmMachine& on, uint64_t process, uint32_t uid = 1000, uint64_t view = 0)
      : machine(on),
        number(on.random()),
        channel(on.rdma, {.uid = uid, .process = process}, view, number,
                [this](bool is) { readable = is; }) {}

  int write(uint32_t command, Bytes body, Bytes appended = {}, uint16_t out = 1024) {
    const rdma_ucm_cmd_hdr header{command, static_cast<uint16_t>(body.size()), out};
    std::vector<uint8_t> request;
    for (const Bytes part : {bytes_of(header), body, appended}) {
      request.insert(request.end(), part.begin(), part.end());
    }
    const int error = channel.command(request, response);
    machine.run();
    return error;
  }

  template <class Response, class Body>
  Response ask(uint32_t command, const Body& body, Bytes appended = {}) {
    REQUIRE(write(command, bytes_of(body), appended) == 0);
    response.resize(sizeof(Response));
    return load<Response>(response.data());
  }

  uint32_t create(uint16_t space = RDMA_PS_TCP) {
    return ask<uint32_t>(RDMA_USER_CM_CMD_CREATE_ID, rdma_ucm_create_id{.uid = 1, .ps = space});
  }
  uint32_t destroy(uint32_t id) {
    return ask<uint32_t>(RDMA_USER_CM_CMD_DESTROY_ID, rdma_ucm_destroy_id{.id = id});
  }
  int bind(uint32_t id, const char* address, uint16_t port) {
    return write(RDMA_USER_CM_CMD_BIND_IP,
                 bytes_of(rdma_ucm_bind_ip{.addr = socket_address(address, port), .id = id}));
  }
  int listen(uint32_t id, uint32_t backlog = 0) {
    return write(RDMA_USER_CM_CMD_LISTEN, bytes_of(rdma_ucm_listen{id, backlog}));
  }
  template <class Value>
  int set(uint32_t id, uint32_t option, Value value) {
    const rdma_ucm_set_option body{.id = id, .optname = option, .optlen = sizeof value};
    return write(RDMA_USER_CM_CMD_SET_OPTION, bytes_of(body), bytes_of(value));
  }
  int resolve(uint32_t id, const char* address, uint16_t port) {
    const rdma_ucm_resolve_ip body{.dst_addr = socket_address(address, port), .id = id};
    return write(RDMA_USER_CM_CMD_RESOLVE_IP, bytes_of(body));
  }
  int connect(uint32_t id, rdma_ucm_conn_param param = {}) {
    param.valid = 1;
    if (param.qp_num == 0) param.qp_num = machine.random() & mask24;
    return write(RDMA_USER_CM_CMD_CONNECT, bytes_of(rdma_ucm_connect{param, id}));
  }
  int accept(uint32_t id, const rdma_ucm_conn_param& param) {
    return write(RDMA_USER_CM_CMD_ACCEPT, bytes_of(rdma_ucm_accept{2, param, id}));
  }
  int disconnect(uint32_t id) { return write(RDMA_USER_CM_CMD_DISCONNECT, bytes_of(id)); }
  rdma_ucm_query_route_resp route(uint32_t id) {
    return ask<rdma_ucm_query_route_resp>(RDMA_USER_CM_CMD_QUERY_ROUTE, rdma_ucm_query{.id = id});
  }
  ib_uverbs_qp_attr attributes(uint32_t id, QpState state) {
    const rdma_ucm_init_qp_attr body{.id = id, .qp_state = static_cast<uint32_t>(state)};
    return ask<ib_uverbs_qp_attr>(RDMA_USER_CM_CMD_INIT_QP_ATTR, body);
  }
  rdma_ucm_event_resp expect(verbs::CmEventType type) {
    REQUIRE(readable);
    const auto event = ask<rdma_ucm_event_resp>(RDMA_USER_CM_CMD_GET_EVENT, rdma_ucm_get_event{});
    REQUIRE(event.event == static_cast<uint32_t>(type));
    return event;
  }

  uint32_t listener(const char* address, uint16_t port, uint16_t space = RDMA_PS_TCP,
                    uint32_t backlog = 0) {
    const uint32_t id = create(space);
    REQUIRE(bind(id, address, port) == 0);
    REQUIRE(listen(id, backlog) == 0);
    return id;
  }
  uint32_t routed(const char* address, uint16_t port, uint16_t space = RDMA_PS_TCP) {
    const uint32_t id = create(space);
    REQUIRE(resolve(id, address, port) == 0);
    expect(verbs::CmEventType::address_resolved);
    REQUIRE(write(RDMA_USER_CM_CMD_RESOLVE_ROUTE, bytes_of(rdma_ucm_resolve_route{id})) == 0);
    expect(verbs::CmEventType::route_resolved);
    return id;
  }
  uint32_t dial(const char* address, uint16_t port, uint16_t space = RDMA_PS_TCP) {
    const uint32_t id = routed(address, port, space);
    REQUIRE(connect(id) == 0);
    return id;
  }
  // Completes the request that `from` has sent, and returns this side's id.
  uint32_t establish(CmClient& from, uint32_t id) {
    const uint32_t accepted = expect(verbs::CmEventType::connect_request).id;
    REQUIRE(accept(accepted, {.qp_num = machine.random() & mask24, .valid = 1}) == 0);
    from.expect(verbs::CmEventType::connect_response);
    REQUIRE(from.accept(id, {}) == 0);
    expect(verbs::CmEventType::established);
    return accepted;
  }
};

struct CmRecorder final : verbs::Acceptor {
  std::vector<verbs::StaticRequest> requests;
  std::vector<cm::Id> closed;

  void on_request(const verbs::StaticRequest& request) override { requests.push_back(request); }
  void on_closed(cm::Id id) override { closed.push_back(id); }
};

inline verbs::SocketAddress address_in(const sockaddr_in6& address) {
  return verbs::ucma::from_abi(address).value_or(verbs::SocketAddress{});
}

}  // namespace uroce::test
