// A device whose MADs loop back to it, and a client that writes the rdma_cm ABI as librdmacm does.
#pragma once

#include <deque>

#include "tests/unit/catch.hpp"
#include "tests/unit/cm_support.hpp"
#include "verbs/cm/channel.hpp"

namespace uroce::test {

struct CmDevice final : verbs::CmHost {
  Time time{};
  Time deadline = never;
  uint32_t counter = 0;
  uint32_t mtu = 1024;
  bool link_up = true;
  std::deque<cm::Outgoing> mads;
  std::vector<Incident> incidents;
  std::vector<Resolved> unanswered;  // Resolutions of other hosts.
  verbs::RdmaCm rdma;

  explicit CmDevice(const verbs::CmLimits& limits = {}) : rdma(*this, limits) {}

  Time now() const override { return time; }
  void set_deadline(Time at) override { deadline = at; }
  void send(const cm::Outgoing& out) override {
    if (link_up) mads.push_back(out);
  }
  void report(const Incident& incident) override { incidents.push_back(incident); }
  bool is_local(const Ip& address) const override { return gid_index(address).has_value(); }
  std::optional<Ip> default_address(bool v4) const override {
    return ip(v4 ? "192.0.2.1" : "fd00::1");
  }
  void resolve(const Ip& source, const Ip& destination, const Owner&, Resolved done) override {
    if (!is_local(destination)) return unanswered.push_back(std::move(done));
    done(0, path_between(source.is_unspecified() ? destination : source, destination));
  }
  std::optional<uint8_t> gid_index(const Ip& address) const override {
    if (address == ip("192.0.2.1")) return 1;
    if (address == ip("192.0.2.2")) return 2;
    if (address == ip("fd00::1")) return 3;
    return std::nullopt;
  }
  uint32_t rdma_mtu() const override { return mtu; }
  uint64_t node_guid() const override { return 0x0102030405060708; }
  uint32_t random() override { return counter += 0x9e3779b9; }

  void run(Duration span = {}) {
    const Time end = time + span;
    while (!mads.empty() || deadline <= end) {
      if (mads.empty()) {
        time = std::exchange(deadline, never);
        rdma.expire();
        continue;
      }
      const cm::Outgoing out = mads.front();
      mads.pop_front();
      rdma.receive(packet_of(out.mad), path_between(out.path.destination, out.path.source));
    }
    time = end;
  }
};

inline sockaddr_in6 socket_address(const char* address, uint16_t port) {
  return verbs::ucma::to_abi(verbs::SocketAddress::of(ip(address), port));
}

struct CmClient {
  CmDevice& device;
  uint64_t number;
  bool readable = false;
  std::vector<uint8_t> response;
  verbs::CmChannel channel;

  CmClient(CmDevice& on, uint32_t pid)
      : device(on),
        number(on.random()),
        channel(on.rdma, {.uid = 1000, .pid = pid}, number, [this](bool is) { readable = is; }) {}

  int write(uint32_t command, Bytes body, Bytes appended = {}, uint16_t out = 1024) {
    const rdma_ucm_cmd_hdr header{command, static_cast<uint16_t>(body.size()), out};
    std::vector<uint8_t> request;
    for (const Bytes part : {bytes_of(header), body, appended}) {
      request.insert(request.end(), part.begin(), part.end());
    }
    const int error = channel.command(request, response);
    device.run();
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
    if (param.qp_num == 0) param.qp_num = device.random() & mask24;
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
};

}  // namespace uroce::test
