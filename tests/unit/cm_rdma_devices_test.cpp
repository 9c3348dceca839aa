// rdma_cm with several devices: which one an id gets, whose ports it holds, and their removal.
#include "tests/unit/cm_rdma_support.hpp"

namespace uroce::test::several_devices {
namespace {

using namespace std::chrono_literals;
using enum verbs::CmEventType;

constexpr uint16_t port = 7174;
constexpr const char* any = "0.0.0.0";
constexpr const char* rxe1 = "127.1.0.1";
constexpr const char* rxe2 = "127.1.0.2";

// As `--devices 3`. The views 1 to 7 are those sets of devices.
struct Rails : CmMachine {
  Rails() {
    nics[0].addresses = {ip("192.0.2.1"), ip("127.0.0.1"), ip("::1")};
    nics[0].has_all_loopback = true;
    add({ip(rxe1)});
    add({ip(rxe2)});
    for (uint64_t view = 1; view < 8; ++view) views[view] = view;
  }
};

// A program that sees only some devices.
struct Node : CmClient {
  Node(CmMachine& on, uint64_t process, uint64_t view) : CmClient(on, process, 1000, view) {}
};

uint64_t device_of(CmClient& client, uint32_t id) {
  return __builtin_bswap64(client.route(id).node_guid) - CmMachine::first_guid;
}

int status_of(const rdma_ucm_event_resp& event) { return static_cast<int>(event.status); }

TEST_CASE("programs that see different devices listen on the same wildcard port", "[cm]") {
  Rails m;
  Node one(m, 1, 0b010);
  Node two(m, 2, 0b100);
  Node both(m, 3, 0b011);
  one.listener(any, port);
  two.listener(any, port);
  const uint32_t id = both.create();
  CHECK(both.bind(id, any, port) == EADDRNOTAVAIL);
  CHECK(both.bind(id, rxe1, port) == EADDRNOTAVAIL);
  CHECK(both.bind(id, "127.0.0.1", port) == 0);

  CHECK(device_of(two, two.establish(both, both.dial(rxe2, port))) == 2);
  CHECK(device_of(one, one.establish(both, both.dial(rxe1, port))) == 1);
  const verbs::CmSnapshot snapshot = m.rdma.snapshot();
  CHECK(snapshot.listeners.at(0).devices == 0b010);
  CHECK(snapshot.listeners.at(1).devices == 0b100);
  CHECK(snapshot.connections.at(1).device == 2);
  CHECK(m.rdma.counts(0b100) == verbs::CmCounts{1, 2, 1, 0, 0, {.connections = 1}});
  CHECK(m.rdma.counts().manager.connections == 4);
}

TEST_CASE("two wildcards of one view clash even while it has no device", "[cm]") {
  Rails m;
  m.views[8] = 0;
  Node c(m, 1, 8);
  c.listener(any, port);
  CHECK(c.bind(c.create(), any, port) == EADDRNOTAVAIL);
  CHECK(m.rdma.counts().channels == 1);
  c.resolve(c.create(), "127.0.0.1", port);
  CHECK(status_of(c.expect(address_error)) == -ENETUNREACH);
}

TEST_CASE("each device has all the ephemeral ports", "[cm]") {
  CmMachine m({.ids = 30000});
  m.add({ip(rxe1)});
  CmClient c(m, 1);
  int errors = 0;
  for (unsigned i = 0; i < verbs::CmPorts::ephemeral_count; ++i) {
    errors |= c.bind(c.create(), rxe1, 0);
  }
  REQUIRE(errors == 0);
  CHECK(c.bind(c.create(), rxe1, 0) == EADDRNOTAVAIL);
  CHECK(c.bind(c.create(), "192.0.2.1", 0) == 0);
}

TEST_CASE("a hidden device's address cannot be bound, but localhost can", "[cm]") {
  Rails m;
  Node c(m, 1, 0b010);
  CHECK(c.bind(c.create(), "192.0.2.1", port) == EADDRNOTAVAIL);
  CHECK(c.bind(c.create(), rxe2, port) == EADDRNOTAVAIL);
  CHECK(c.bind(c.create(), "127.0.0.9", 0) == 0);
  c.listener("127.0.0.1", port);

  // It takes requests from its own devices alone.
  Node other(m, 2, 0b100);
  other.dial(rxe1, port);
  CHECK(other.expect(rejected).status == 8);
  Node same(m, 3, 0b010);
  CHECK(device_of(c, c.establish(same, same.dial(rxe1, port))) == 1);
}

TEST_CASE("a wildcard listens on a device that comes later, if its program sees it", "[cm]") {
  Rails m;
  Node server(m, 1, 0b010);
  CmClient client(m, 2);
  server.listener(any, port);
  m.add({ip("127.1.0.3")});
  client.dial("127.1.0.3", port);
  CHECK(client.expect(rejected).status == 8);
  m.views[0b010] |= only_device(3);
  CHECK(device_of(server, server.establish(client, client.dial("127.1.0.3", port))) == 3);
}

TEST_CASE("a wildcard listens on all of the most devices", "[cm]") {
  CmMachine m;
  const auto address = [](size_t device) { return "127.1.0." + std::to_string(device); };
  while (m.nics.size() < limits::devices) m.add({ip(address(m.nics.size()).c_str())});
  CmClient server(m, 1);
  CmClient client(m, 2);
  server.listener(any, port);
  for (size_t device = 1; device < limits::devices; ++device) {
    const uint32_t id = client.dial(address(device).c_str(), port);
    CHECK(device_of(server, server.establish(client, id)) == device);
  }
}

TEST_CASE("an id takes its source's device, the destination's, or the first with a route", "[cm]") {
  Rails m;
  CmClient all(m, 1);
  CHECK(device_of(all, all.routed(rxe2, port)) == 2);
  const uint32_t bound = all.create();
  all.bind(bound, rxe1, 0);
  all.resolve(bound, rxe2, port);
  all.expect(address_resolved);
  CHECK(device_of(all, bound) == 1);
  CHECK(address_in(all.route(bound).dst_addr).ip == ip(rxe2));

  Node c(m, 2, 0b011);
  CHECK(device_of(c, c.routed(rxe2, port)) == 0);
  m.nics[0].up = false;
  CHECK(device_of(c, c.routed(rxe2, port)) == 1);
  m.nics[1].routes = false;
  CHECK(device_of(c, c.routed(rxe2, port)) == 0);
  m.nics[0].routes = false;
  c.resolve(c.create(), rxe2, port);
  CHECK(status_of(c.expect(address_error)) == -ENETUNREACH);
}

TEST_CASE("localhost is a visible device when its owner is gone or out of reach", "[cm]") {
  Rails m;
  Node c(m, 1, 0b100);
  const auto peer = [&](const char* address) {
    return address_in(c.route(c.routed(address, port)).dst_addr).ip;
  };
  CHECK(peer(any) == ip(rxe2));
  CHECK(peer("127.0.0.1") == ip("127.0.0.1"));
  SECTION("gone") { m.rdma.remove_device(0); }
  SECTION("out of reach") { m.nics[2].routes = false; }
  CHECK(peer("127.0.0.1") == ip(rxe2));
}

TEST_CASE("both ends agree on GIDs for a loopback address that has none", "[cm]") {
  Rails m;
  m.nics[1].mtu = 512;
  Node server(m, 1, 0b001);
  Node client(m, 2, 0b010);
  server.listener(any, port);
  const uint32_t id = client.dial("127.0.0.5", port);
  const auto passive = server.attributes(server.establish(client, id), QpState::rtr);
  const auto active = client.attributes(id, QpState::rtr);
  CHECK(load<Ip>(active.ah_attr.grh.dgid) == ip("127.0.0.1"));
  CHECK(passive.ah_attr.grh.sgid_index == m.nics[0].gid_index(ip("127.0.0.1")));
  CHECK(load<Ip>(passive.ah_attr.grh.dgid) == ip(rxe1));
  CHECK(active.ah_attr.grh.sgid_index == m.nics[1].gid_index(ip(rxe1)));
  CHECK(mtu_bytes(active.path_mtu) == 512);
  CHECK(mtu_bytes(passive.path_mtu) == 512);
}

TEST_CASE("a refusal is reported for the device that it concerns", "[cm]") {
  Rails m;
  m.nics[2].mtu = 512;
  Node server(m, 1, 0b100);
  Node client(m, 2, 0b010);
  CHECK(server.listen(server.listener(rxe2, port)) == EINVAL);
  CHECK(m.nics[2].incidents.at(0).refusal.reason == Reason::cm_wrong_state);
  client.dial(rxe2, port);
  CHECK(client.expect(rejected).status == 26);
  CHECK(m.nics[2].incidents.at(1).refusal.reason == Reason::cm_refused);
  CHECK(m.nics[1].incidents.at(0).refusal.reason == Reason::cm_rejected);
  CHECK(m.nics[0].incidents.empty());
}

TEST_CASE("ids on a removed device can only be destroyed, and the others go on", "[cm]") {
  Rails m;
  CmClient server(m, 1);
  Node client(m, 2, 0b001);
  server.listener(any, port);
  const uint32_t lost = client.dial(rxe1, port);
  const uint32_t removed = server.establish(client, lost);
  const uint32_t kept = client.dial(rxe2, port);
  const uint32_t kept_peer = server.establish(client, kept);

  m.rdma.remove_device(1);
  m.rdma.remove_device(1);
  CHECK(server.expect(device_removal).id == removed);
  CHECK_FALSE(server.readable);
  CHECK(client.expect(disconnected).id == lost);
  CHECK(server.disconnect(removed) == ENXIO);
  CHECK(server.write(RDMA_USER_CM_CMD_QUERY_ROUTE, bytes_of(rdma_ucm_query{.id = removed})) ==
        ENXIO);
  CHECK(server.write(RDMA_USER_CM_CMD_MIGRATE_ID, bytes_of(rdma_ucm_migrate_id{.id = removed}),
                     bytes_of(server.number)) == ENXIO);
  CHECK(server.bind(server.create(), rxe1, 0) == EADDRNOTAVAIL);
  CHECK(m.rdma.snapshot().listeners.at(0).devices == 0b101);

  m.rdma.add_device(1, m.nics[1]);
  CHECK(server.disconnect(removed) == ENXIO);
  CHECK(server.destroy(removed) == 2);
  CHECK(device_of(server, server.establish(client, client.dial(rxe1, port))) == 1);
  client.disconnect(kept);
  CHECK(server.expect(disconnected).id == kept_peer);
}

TEST_CASE("a removal frees the device's ports and groups before its ids are destroyed", "[cm]") {
  Rails m;
  {
    CmClient c(m, 1);
    const uint32_t listener = c.listener(rxe1, port);
    const uint32_t member = c.create(RDMA_PS_UDP);
    c.bind(member, rxe1, 0);
    const rdma_ucm_join_ip_mcast join{0, 1, socket_address("239.1.2.3", 0), member};
    const rdma_ucm_destroy_id leave{0, c.ask<uint32_t>(RDMA_USER_CM_CMD_JOIN_IP_MCAST, join)};
    c.expect(multicast_join);
    CHECK(m.nics[1].membership.use_count() == 2);
    c.dial(rxe1, port);

    m.nics[1].up = false;
    m.rdma.remove_device(1);
    CHECK(c.expect(device_removal).id == listener);
    CHECK(c.expect(device_removal).id == member);
    c.expect(device_removal);
    m.rdma.address_removed(1, ip(rxe1));
    CHECK_FALSE(c.readable);
    CHECK(m.nics[1].membership.use_count() == 1);
    CHECK(c.write(RDMA_USER_CM_CMD_LEAVE_MCAST, bytes_of(leave)) == ENXIO);
    CHECK(m.rdma.counts().ports == 0);
  }
  m.run(200s);
  CHECK(m.rdma.counts() == verbs::CmCounts{});
}

TEST_CASE("a removal takes only its own device's unread requests from a backlog", "[cm]") {
  Rails m;
  CmClient server(m, 1);
  Node client(m, 2, 0b001);
  server.listener(any, port, RDMA_PS_TCP, 2);
  const uint32_t lost = client.dial(rxe1, port);
  const uint32_t first = client.dial(rxe2, port);
  m.rdma.remove_device(1);
  m.run();
  CHECK(client.expect(rejected).id == lost);
  const uint32_t second = client.dial(rxe2, port);
  for (const uint32_t id : {first, second}) {
    CHECK(address_in(server.route(server.expect(connect_request).id).dst_addr).port ==
          address_in(client.route(id).src_addr).port);
  }
  CHECK_FALSE(server.readable);
}

TEST_CASE("a removal ends a held request at once", "[cm]") {
  Rails m;
  Node server(m, 1, 0b010);
  Node client(m, 2, 0b001);
  const uint32_t listener = server.listener(any, port);
  server.establish(client, client.dial(rxe1, port));
  server.destroy(listener);
  client.dial(rxe2, port);
  CHECK(client.expect(rejected).status == 8);
  const uint32_t held = client.dial(rxe1, port);
  REQUIRE_FALSE(client.readable);
  m.rdma.remove_device(1);
  m.run();
  client.expect(disconnected);
  CHECK(client.expect(rejected).id == held);
  CHECK(m.deadline == never);
}

TEST_CASE("an id whose device goes while it resolves may try another", "[cm]") {
  Rails m;
  CmClient c(m, 1);
  const uint32_t id = c.create();
  c.resolve(id, "192.0.2.9", port);
  m.rdma.remove_device(0);
  CHECK(status_of(c.expect(address_error)) == -ENODEV);
  CHECK(c.resolve(id, "192.0.2.9", port) == 0);
  m.unanswered.at(0)(ETIMEDOUT, {});
  CHECK_FALSE(c.readable);
  m.unanswered.at(1)(0, path_between(ip(rxe1), ip("192.0.2.9")));
  c.expect(address_resolved);
  CHECK(device_of(c, id) == 1);
}

TEST_CASE("a removed device's address does not lead to another device's listener", "[cm]") {
  Rails m;
  CmClient c(m, 1);
  c.listener(any, port);
  m.rdma.remove_device(2);
  c.dial(rxe2, port);
  CHECK(c.expect(rejected).status == 8);
}

TEST_CASE("a static listener loses a removed device's connections, and waits for it", "[cm]") {
  std::array<CmRecorder, 3> acceptors;
  Rails m;
  Node client(m, 1, 0b001);
  for (const unsigned device : {1U, 2U}) {
    REQUIRE(m.rdma.listen_static(device, std::nullopt, port, acceptors[device]) == 0);
  }
  client.dial(rxe1, port);
  client.dial(rxe2, port);
  const cm::Id id = acceptors[1].requests.at(0).id;
  REQUIRE(acceptors[2].requests.at(0).id == id);

  m.rdma.remove_device(1);
  CHECK(acceptors[1].closed == std::vector{id});
  CHECK_FALSE(m.rdma.accept_static(1, id, {}));
  CHECK(m.rdma.accept_static(2, id, {}));
  CHECK(acceptors[2].closed.empty());
  m.run();
  client.expect(rejected);
  client.expect(connect_response);
  m.rdma.add_device(1, m.nics[1]);
  client.dial(rxe1, port);
  CHECK(acceptors[1].requests.size() == 2);
}

}  // namespace
}  // namespace uroce::test::several_devices
