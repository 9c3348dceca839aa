#include <random>

#include "tests/unit/cm_rdma_support.hpp"

namespace uroce::test {
namespace {

using namespace std::chrono_literals;
using enum verbs::CmEventType;
using verbs::CmCounts;

constexpr const char* here = "192.0.2.1";
constexpr uint16_t port = 7174;

struct Hosts {
  CmMachine machine;
  CmClient server{machine, 1};
  CmClient client{machine, 2};

  explicit Hosts(const verbs::CmLimits& limits = {}) : machine(limits) {}

  std::string field() const { return machine.incidents.back().refusal.field; }
};

TEST_CASE("processes with no pid have channels and handles of their own", "[cm]") {
  Hosts h;
  CHECK(h.server.create() == 0);
  CHECK(h.client.create() == 0);
  const verbs::CmChannel same_number(h.machine.rdma, {.uid = 1000, .process = 3}, 0,
                                     h.server.number, {});
  CHECK_THROWS_AS(
      verbs::CmChannel(h.machine.rdma, {.uid = 1000, .process = 1}, 0, h.server.number, {}),
      std::system_error);
  CHECK(h.machine.rdma.counts().channels == 3);
}

TEST_CASE("a failure in one program's rdma_cm work ends it, and not its peer", "[cm]") {
  Hosts h;
  h.server.listener(here, port);
  CmClient other(h.machine, 3);
  other.listener(here, port + 1);
  h.machine.doomed = 3;
  h.client.dial(here, port + 1);
  for (const Incident& incident : h.machine.incidents) {
    if (incident.refusal.reason == Reason::client_ended) CHECK(incident.owner.process == 3);
  }
  CHECK(h.machine.incidents.at(0).refusal.reason == Reason::client_ended);
  h.client.expect(rejected);
  h.server.establish(h.client, h.client.dial(here, port));
}

TEST_CASE("rdma_cm gives both QPs matching attributes, and passes private data", "[cm]") {
  Hosts h;
  const char* address = GENERATE("192.0.2.1", "fd00::1");
  h.server.listener("::", port);
  const uint32_t id = h.client.routed(address, port);
  CHECK(h.client.set(id, RDMA_OPTION_ID_ACK_TIMEOUT, uint8_t{12}) == 0);
  REQUIRE(h.client.connect(id, {.qp_num = 0x11,
                                .private_data = {'h', 'i'},
                                .private_data_len = 2,
                                .responder_resources = 2,
                                .initiator_depth = 200,
                                .retry_count = 99,
                                .rnr_retry_count = 3}) == 0);
  const auto request = h.server.expect(connect_request);
  CHECK(request.param.conn.private_data_len == 56);
  CHECK(request.param.conn.private_data[1] == 'i');
  CHECK(request.param.conn.responder_resources == 200);
  const auto route = h.server.route(request.id);
  CHECK(bytes_of(route.node_guid)[0] == 1);
  CHECK(address_in(route.src_addr).ip == ip(address));
  CHECK(address_in(route.dst_addr).port == address_in(h.client.route(id).src_addr).port);
  CHECK(h.server.attributes(request.id, QpState::init).qp_access_flags == rights::remote);
  const auto rtr = h.server.attributes(request.id, QpState::rtr);
  const auto rts = h.server.attributes(request.id, QpState::rts);
  CHECK(rtr.dest_qp_num == 0x11);
  CHECK(rtr.max_dest_rd_atomic == 128);
  CHECK(mtu_bytes(rtr.path_mtu) == 1024);
  CHECK(rtr.ah_attr.grh.sgid_index == h.machine.nics[0].gid_index(ip(address)));
  CHECK(rts.max_rd_atomic == 2);
  CHECK(rts.retry_cnt == 7);
  CHECK(rts.rnr_retry == 3);
  CHECK(rts.timeout == 12);

  REQUIRE(h.server.accept(request.id, {.qp_num = 0x22, .responder_resources = 5, .valid = 1}) == 0);
  CHECK(h.client.expect(connect_response).param.conn.private_data_len == 196);
  CHECK(h.client.attributes(id, QpState::rtr).rq_psn == rts.sq_psn);
  CHECK(h.client.attributes(id, QpState::rts).sq_psn == rtr.rq_psn);
  CHECK(h.client.attributes(id, QpState::rts).max_rd_atomic == 5);
  REQUIRE(h.client.accept(id, {}) == 0);
  CHECK(h.server.expect(established).uid == 2);
  CHECK(h.machine.rdma.snapshot().connections.at(0).qpn == Qpn{0x22});

  CHECK(h.client.disconnect(id) == 0);
  h.client.expect(disconnected);
  h.server.expect(disconnected);
  h.machine.run(3s);
  h.client.expect(time_wait_exit);
  CHECK(h.client.destroy(id) == 5);
  CHECK(h.machine.incidents.empty());
}

TEST_CASE("a request reaches only a listener of its address, family and port space", "[cm]") {
  Hosts h;
  h.server.listener("192.0.2.2", port);
  h.server.listener("0.0.0.0", port, RDMA_PS_UDP);
  const uint32_t v6 = h.server.create();
  CHECK(h.server.set(v6, RDMA_OPTION_ID_AFONLY, 1) == 0);
  CHECK(h.server.bind(v6, "::", port) == 0);
  CHECK(h.server.listen(v6) == 0);
  h.client.dial(here, port);
  CHECK(h.client.expect(rejected).status == 8);
  CHECK(h.machine.incidents.at(0).refusal.reason == Reason::cm_no_listener);
  h.client.dial("192.0.2.2", port);
  h.server.expect(connect_request);
}

TEST_CASE("a wildcard or loopback destination is this host", "[cm]") {
  Hosts h;
  h.server.listener(GENERATE("0.0.0.0", "127.0.0.1"), port);
  const uint32_t id = h.client.dial(GENERATE("0.0.0.0", "127.0.0.1"), port);
  CHECK(address_in(h.server.route(h.server.establish(h.client, id)).src_addr).ip == ip(here));
}

TEST_CASE("binds clash as they do on Linux", "[cm]") {
  Hosts h;
  CmClient& c = h.client;
  const uint32_t first = c.create();
  const uint32_t second = c.create();
  CHECK(c.bind(first, "192.0.2.9", port) == EADDRNOTAVAIL);
  CHECK(c.bind(first, here, 80) == EACCES);
  CHECK(c.set(first, RDMA_OPTION_ID_REUSEADDR, 1) == 0);
  CHECK(c.bind(first, here, port) == 0);
  CHECK(c.bind(first, here, port) == EINVAL);
  CHECK(c.bind(second, here, port) == EADDRINUSE);
  CHECK(c.bind(second, "0.0.0.0", port) == EADDRNOTAVAIL);
  CHECK(c.set(second, RDMA_OPTION_ID_REUSEADDR, 1) == 0);
  CHECK(c.bind(second, here, port) == 0);
  CHECK(c.listen(second) == EADDRINUSE);
  c.destroy(first);
  CHECK(c.listen(second) == 0);
  const uint32_t unbound = c.create();
  CHECK(c.listen(unbound) == 0);
  CHECK(address_in(c.route(unbound).src_addr).port >= 32768);
  CHECK(c.route(unbound).node_guid == 0);
}

TEST_CASE("a full backlog rejects until the program reads a request", "[cm]") {
  Hosts h;
  const uint32_t listener = h.server.listener(here, port, RDMA_PS_TCP, 1);
  const uint32_t first = h.client.dial(here, port);
  h.client.dial(here, port);
  CHECK(h.client.expect(rejected).status == 28);
  CHECK(h.machine.incidents.at(0).owner.process == 1);
  h.server.establish(h.client, first);
  h.client.dial(here, port);
  CHECK_FALSE(h.client.readable);

  // The unread request goes with its listener.
  CHECK(h.server.destroy(listener) == 1);
  CHECK_FALSE(h.server.readable);
  h.client.expect(rejected);
}

TEST_CASE("a request waits briefly for a connected program to listen again", "[cm]") {
  Hosts h;
  const uint32_t listener = h.server.listener(here, port);
  h.server.establish(h.client, h.client.dial(here, port));
  h.server.destroy(listener);
  const uint32_t early = h.client.dial(here, port);
  h.machine.run(std::chrono::milliseconds(400));
  REQUIRE_FALSE(h.client.readable);

  SECTION("it does, and gets the request") {
    h.server.listener(here, port);
    h.server.establish(h.client, early);
  }
  SECTION("it does not, and the request is refused") {
    h.machine.run(std::chrono::milliseconds(100));
    CHECK(h.client.expect(rejected).status == 8);
  }
  SECTION("the client gives up first, and nothing is left of the request") {
    h.client.destroy(early);
    h.server.listener(here, port);
    CHECK_FALSE(h.server.readable);
    CHECK(h.machine.rdma.counts().manager.connections == 2);
  }
}

TEST_CASE("relisten_grace sets how long a request is held, and each is counted once", "[cm]") {
  const Duration grace = GENERATE(0ms, 50ms, 2000ms);
  Hosts h({.relisten_grace = grace});
  const uint32_t listener = h.server.listener(here, port);
  h.server.establish(h.client, h.client.dial(here, port));
  h.server.destroy(listener);
  h.client.dial(here, port);
  if (grace != 0ms) {
    h.server.listener(here, port + 1);  // Any listen makes the held requests look again.
    h.machine.run(grace - 1ms);
    REQUIRE_FALSE(h.client.readable);
    h.machine.run(1ms);
  }
  CHECK(h.client.expect(rejected).status == 8);
  const auto reason = [](const Incident& incident) { return incident.refusal.reason; };
  CHECK(std::ranges::count(h.machine.nics[0].incidents, Reason::cm_request_held, reason) ==
        (grace == 0ms ? 0 : 1));
}

TEST_CASE("a program's rejection carries its private data", "[cm]") {
  Hosts h;
  h.server.listener(here, port);
  h.client.dial(here, port);
  rdma_ucm_reject body{.id = h.server.expect(connect_request).id, .private_data_len = 149};
  CHECK(h.server.write(RDMA_USER_CM_CMD_REJECT, bytes_of(body)) == EINVAL);
  body.private_data_len = 148;
  body.private_data[147] = 9;
  CHECK(h.server.write(RDMA_USER_CM_CMD_REJECT, bytes_of(body)) == 0);
  CHECK(h.client.expect(rejected).param.conn.private_data[147] == 9);
}

TEST_CASE("a request with a path MTU above the port's gets REJ 26", "[cm]") {
  Hosts h;
  h.server.listener(here, port);
  const uint32_t id = h.client.routed(here, port);
  h.machine.nics[0].mtu = 512;
  h.client.connect(id);
  CHECK(h.client.expect(rejected).status == 26);
}

TEST_CASE("a UD id learns its peer's QP by SIDR", "[cm]") {
  Hosts h;
  const uint16_t space = GENERATE(RDMA_PS_UDP, RDMA_PS_IPOIB);
  h.client.dial(here, port, space);
  CHECK(h.client.expect(unreachable).status == 1);
  h.server.listener(here, port, space);
  const uint32_t id = h.client.dial(here, port, space);
  const auto request = h.server.expect(connect_request);
  CHECK(request.param.ud.private_data_len == 180);
  CHECK(h.server.accept(request.id, {.qp_num = 0x33, .valid = 1}) == 0);
  const rdma_ucm_ud_param ud = h.client.expect(established).param.ud;
  CHECK(ud.qp_num == 0x33);
  CHECK(ud.qkey == h.client.attributes(id, QpState::init).qkey);
  CHECK(load<Ip>(ud.ah_attr.grh.dgid) == ip(here));
}

TEST_CASE("a join gives the group's address, and leaving withdraws an unread event", "[cm]") {
  Hosts h;
  const uint32_t id = h.client.create(RDMA_PS_UDP);
  const rdma_ucm_join_ip_mcast join{.uid = 77, .addr = socket_address("239.1.2.3", 0), .id = id};
  CHECK(h.client.write(RDMA_USER_CM_CMD_JOIN_IP_MCAST, bytes_of(join)) == EINVAL);
  h.client.bind(id, here, 0);
  const auto read = h.client.ask<uint32_t>(RDMA_USER_CM_CMD_JOIN_IP_MCAST, join);
  const auto event = h.client.expect(multicast_join);
  CHECK(event.uid == 77);
  CHECK(event.param.ud.qp_num == 0xffffff);
  CHECK(load<Ip>(event.param.ud.ah_attr.grh.dgid) == ip("239.1.2.3"));
  const auto unread = h.client.ask<uint32_t>(RDMA_USER_CM_CMD_JOIN_IP_MCAST, join);
  CHECK(h.client.ask<uint32_t>(RDMA_USER_CM_CMD_LEAVE_MCAST, rdma_ucm_destroy_id{0, unread}) == 0);
  CHECK(h.client.ask<uint32_t>(RDMA_USER_CM_CMD_LEAVE_MCAST, rdma_ucm_destroy_id{0, read}) == 1);
  CHECK_FALSE(h.client.readable);
}

TEST_CASE("an id migrates with its unread events, within its process only", "[cm]") {
  Hosts h;
  const rdma_ucm_migrate_id body{.id = h.server.listener(here, port)};
  h.client.dial(here, port);
  CHECK(h.client.write(RDMA_USER_CM_CMD_MIGRATE_ID, bytes_of(body), bytes_of(h.server.number)) ==
        ENOENT);
  CmClient other(h.machine, 1);
  CHECK(other.listen(body.id) == EINVAL);
  CHECK(other.ask<uint32_t>(RDMA_USER_CM_CMD_MIGRATE_ID, body, bytes_of(h.server.number)) == 0);
  CHECK_FALSE(h.server.readable);
  CHECK(other.accept(other.expect(connect_request).id, {.valid = 1}) == 0);
}

TEST_CASE("failures to reach a peer, and a lost address, arrive as events", "[cm]") {
  Hosts h;
  const uint32_t id = h.client.create();
  h.client.resolve(id, "192.0.2.9", port);
  h.machine.unanswered.at(0)(ETIMEDOUT, {});
  CHECK(static_cast<int>(h.client.expect(address_error).status) == -ETIMEDOUT);
  CHECK(h.client.resolve(id, "192.0.2.9", port) == 0);
  h.client.destroy(id);
  h.machine.unanswered.at(1)(0, {});
  CHECK_FALSE(h.client.readable);

  h.machine.nics[0].up = false;
  h.client.dial(here, port);
  h.machine.run(9s);
  CHECK(static_cast<int>(h.client.expect(unreachable).status) == -ETIMEDOUT);
  h.machine.rdma.address_removed(0, ip(here));
  h.client.expect(address_change);
}

TEST_CASE("NOTIFY establishes a connection that has no RTU yet", "[cm]") {
  Hosts h;
  h.server.listener(here, port);
  h.client.dial(here, port);
  const rdma_ucm_notify body{h.server.expect(connect_request).id, 4};
  h.server.accept(body.id, {.valid = 1});
  CHECK(h.server.write(RDMA_USER_CM_CMD_NOTIFY, bytes_of(body)) == 0);
  h.server.expect(established);
  CHECK(h.server.write(RDMA_USER_CM_CMD_NOTIFY, bytes_of(body)) == EISCONN);
}

TEST_CASE("a thousand killed clients disconnect their peers and leave nothing", "[cm]") {
  Hosts h;
  h.server.listener(here, port);
  const CmCounts before = h.machine.rdma.counts();
  for (uint64_t process = 10; process < 1010; ++process) {
    {
      CmClient killed(h.machine, process);
      REQUIRE(h.server.establish(killed, killed.dial(here, port)) == 1);
    }
    h.machine.run();
    h.server.destroy(h.server.expect(disconnected).id);
  }
  h.machine.run(3s);
  CHECK(h.machine.rdma.counts() == before);
  CHECK(h.machine.next_deadline() == never);
}

TEST_CASE("a process at a quota is refused until it frees something", "[cm]") {
  Hosts h({.ids = 2, .queued_events = 1, .daemon_uid = 1000});  // So the quota is per process.
  h.server.listener(here, port);
  const uint32_t spare = h.server.create();
  const rdma_ucm_create_id create{.ps = RDMA_PS_TCP};
  CHECK(h.server.write(RDMA_USER_CM_CMD_CREATE_ID, bytes_of(create)) == ENOMEM);
  const uint32_t refused = h.client.dial(here, port);
  CHECK(h.client.expect(rejected).status == 3);
  h.client.destroy(refused);
  h.server.destroy(spare);
  const uint32_t id = h.client.dial(here, port);
  h.server.establish(h.client, id);
  h.client.disconnect(id);
  const uint32_t next = h.client.create();
  CHECK(h.client.resolve(next, here, port) == ENOMEM);
  h.client.expect(disconnected);
  CHECK(h.client.resolve(next, here, port) == 0);
}

TEST_CASE("commands of older and newer lengths pass, and bad ones name their field", "[cm]") {
  Hosts h;
  CmClient& c = h.client;
  const rdma_ucm_get_event get{};
  CHECK(c.write(RDMA_USER_CM_CMD_GET_EVENT, bytes_of(get)) == EAGAIN);
  CHECK(c.write(RDMA_USER_CM_CMD_BIND, bytes_of(rdma_ucm_bind{})) == EINVAL);
  CHECK(h.machine.incidents.empty());
  CHECK(c.write(RDMA_USER_CM_CMD_GET_EVENT, bytes_of(get), {}, 8) == ENOSPC);
  CHECK(c.write(RDMA_USER_CM_CMD_CONNECT, bytes_of(get)) == EINVAL);
  CHECK(c.listen(5) == ENOENT);

  const uint32_t id = c.routed(here, port);
  CHECK(c.connect(id, {.private_data_len = 57}) == EINVAL);
  CHECK(h.field() == "rdma_connect: private_data_len");
  const rdma_ucm_connect older{{.valid = 1}, id};
  CHECK(c.write(RDMA_USER_CM_CMD_CONNECT, bytes_of(older).first(sizeof older - 8)) == 0);
  const std::array<uint32_t, 9> newer{id};
  CHECK(c.write(RDMA_USER_CM_CMD_DISCONNECT, bytes_of(newer)) == 0);
}

TEST_CASE("random commands leave nothing once their channel closes", "[cm]") {
  CmMachine machine;
  std::mt19937 random(1);
  {
    CmClient c(machine, 1);
    c.listener("0.0.0.0", port);
    for (int round = 0; round < 5000; ++round) {
      if (round % 50 == 0) c.resolve(c.create(), here, port);
      std::array<uint32_t, 80> body{};
      for (uint32_t& word : body) word = static_cast<uint32_t>(random() % 4);
      body[68] |= 1U << 24;  // conn_param.valid of CONNECT
      c.write(static_cast<uint32_t>(random() % 24), bytes_of(body).first(random() % 8 ? 320 : 9));
    }
  }
  machine.run(200s);
  CHECK(machine.rdma.counts() == CmCounts{});
}

TEST_CASE("a static listener answers later, and hears once of each connection's end", "[cm]") {
  CmRecorder acceptor;
  Hosts h;
  verbs::RdmaCm& rdma = h.machine.rdma;
  REQUIRE(rdma.listen_static(0, std::nullopt, port, acceptor) == 0);
  CHECK(h.server.bind(h.server.create(), here, port) == EADDRNOTAVAIL);

  const uint32_t id = h.client.dial(here, port);
  const verbs::StaticRequest request = acceptor.requests.at(0);
  CHECK(rdma.accept_static(0, request.id, {.qpn = Qpn{0x44}, .private_data = bytes_of("key")}));
  h.machine.run();
  CHECK(h.client.expect(connect_response).param.conn.private_data[0] == 'k');
  CHECK(h.client.attributes(id, QpState::rtr).rq_psn == request.terms.send_psn.value());
  h.client.accept(id, {});
  CHECK(acceptor.closed.empty());
  h.client.destroy(id);

  h.client.destroy(h.client.dial("fd00::1", port));
  CHECK_FALSE(rdma.accept_static(0, acceptor.requests.at(1).id, {}));

  h.client.dial(here, port);
  rdma.reject_static(0, acceptor.requests.at(2).id, cm::Rej::no_resources, "no QP is free");
  h.machine.run(200s);
  CHECK(h.client.expect(rejected).status == 3);
  CHECK(acceptor.closed == std::vector{request.id, acceptor.requests.at(1).id});
}

}  // namespace
}  // namespace uroce::test
