#include <algorithm>
#include <functional>

#include "tests/unit/catch.hpp"
#include "tests/unit/cm_support.hpp"

namespace uroce::test {
namespace {

using namespace cm;
using namespace std::chrono_literals;
using Kind = Event::Kind;
using Kinds = std::vector<Kind>;

struct Side {
  Ip address;
  Manager manager;
  bool answers = true;  // Whether its program accepts and confirms at once.
  Id id{};              // Of the latest event.
  Message message{};
  Kinds events{};
  std::vector<Incident> incidents{};

  State state() const { return manager.connection(id).state; }
  bool reported(Reason reason) const {
    return std::ranges::any_of(incidents, [&](auto& i) { return i.refusal.reason == reason; });
  }
};

// Two managers under a fake clock. `fate` gives the delay of each copy of a message that arrives.
struct Pair {
  using Delays = std::vector<Duration>;

  Side client;
  Side server;
  Time now{};
  std::function<Delays(Type)> fate = [](Type) { return Delays{1ms}; };
  std::multimap<Time, Outgoing> in_flight;
  std::vector<Outgoing> sent;

  explicit Pair(Limits limits = {})
      : client{ip("192.0.2.1"), {1, 0x1000, limits}},
        server{ip("192.0.2.2"), {2, 0x2000, limits}} {}

  void once(Type type, const Delays& delays) {
    fate = [=, done = false](Type seen) mutable {
      return seen == type && !std::exchange(done, true) ? delays : Delays{1ms};
    };
  }

  Id connect(uint32_t qpn = 0x11, Type type = Type::req) {
    const Message request{.type = type,
                          .service_id = service_id(0x0106, 7174),
                          .qpn = Qpn{qpn},
                          .psn = Psn(100),
                          .responder_resources = 4,
                          .initiator_depth = 8};
    const wire::Path path = path_between(client.address, server.address);
    return client.id = client.manager.connect(now, {.pid = 7}, path, request).value_or(Id{});
  }

  void accept(Id id) {
    const Connection& c = server.manager.connection(id);
    REQUIRE(server.manager.accept(now, id,
                                  {.type = c.datagram ? Type::sidr_rep : Type::rep,
                                   .qpn = Qpn{raw(c.terms.peer_qpn) + 0x100},
                                   .psn = Psn(200),
                                   .responder_resources = 6,
                                   .initiator_depth = 3}));
  }

  // A message made by hand, to the server.
  void inject(const Message& message, const char* from = "192.0.2.1", Qpn source_qpn = gsi_qpn) {
    const Mad mad = encode(message);
    server.manager.receive(now, packet_of(mad, source_qpn), path_between(server.address, ip(from)));
    drain(server);
  }

  void drain(Side& side) {
    for (Output out; !(out = side.manager.take_output()).empty();) {
      for (const Outgoing& mad : out.mads) {
        sent.push_back(mad);
        for (Duration delay : fate(message_of(mad.mad).type)) in_flight.emplace(now + delay, mad);
      }
      side.incidents.insert(side.incidents.end(), out.incidents.begin(), out.incidents.end());
      for (const Event& event : out.events) {
        side.events.push_back(event.kind);
        side.id = event.id;
        side.message = event.message;
        if (side.answers && event.kind == Kind::request) accept(event.id);
        if (side.answers && event.kind == Kind::reply) side.manager.confirm(event.id);
      }
    }
  }

  void run(Duration span = 200s) {
    const Time end = now + span;
    while (true) {
      drain(client);
      drain(server);
      now = std::min({client.manager.deadline(), server.manager.deadline(), end,
                      in_flight.empty() ? never : in_flight.begin()->first});
      if (now == end) return;
      client.manager.expire(now);
      server.manager.expire(now);
      if (in_flight.empty() || in_flight.begin()->first > now) continue;
      const Outgoing mad = in_flight.extract(in_flight.begin()).mapped();
      Side& to = mad.path.destination == server.address ? server : client;
      if (to.address != mad.path.destination) continue;
      to.manager.receive(now, packet_of(mad.mad), path_between(to.address, mad.path.source));
    }
  }

  Message last() const { return message_of(sent.back().mad); }
  long count(Type type) const {
    return std::ranges::count_if(sent, [&](auto& m) { return message_of(m.mad).type == type; });
  }
  bool is_empty() const {
    return client.manager.counts() == Counts{} && server.manager.counts() == Counts{};
  }
};

Message request(uint32_t id, uint32_t qpn) {
  return {.transaction = 42, .local_id = Id{id}, .qpn = Qpn{qpn}};
}

auto mishaps() {
  return Catch::Generators::values<Pair::Delays>({{}, {1ms, 2ms}, {1ms, 1s}, {1s}});
}

TEST_CASE("a connection comes up and ends once, with any message lost, repeated or late", "[cm]") {
  Pair p;
  p.once(GENERATE(Type::req, Type::rep, Type::rtu, Type::dreq, Type::drep), GENERATE(mishaps()));
  p.connect();
  p.run();
  REQUIRE(p.client.state() == State::established);
  REQUIRE(p.server.state() == State::established);
  CHECK(p.client.manager.disconnect(p.now, p.client.id));
  p.run(5s);
  CHECK(p.server.manager.disconnect(p.now, p.server.id));
  p.run();
  CHECK(p.client.events == Kinds{Kind::reply, Kind::disconnected, Kind::time_wait_exit});
  CHECK(p.server.events ==
        Kinds{Kind::request, Kind::established, Kind::disconnected, Kind::time_wait_exit});
  CHECK_FALSE(p.client.reported(Reason::cm_timeout));
  p.client.manager.release(p.now, p.client.id);
  p.server.manager.release(p.now, p.server.id);
  CHECK(p.is_empty());
}

TEST_CASE("each side sends from the PSN that the other expects, within its depths", "[cm]") {
  Pair p;
  p.connect();
  p.run();
  const Terms client = p.client.manager.connection(p.client.id).terms;
  const Terms server = p.server.manager.connection(p.server.id).terms;
  CHECK(client.receive_psn == Psn(100));
  CHECK(server.send_psn == Psn(100));
  CHECK(client.send_psn == Psn(200));
  CHECK(client.peer_qpn == server.qpn);
  CHECK(client.initiator_depth == 6);
  CHECK(client.responder_resources == 3);
}

TEST_CASE("a rejection is seen once, with the REJ lost, repeated or late", "[cm]") {
  Pair p;
  p.server.answers = false;
  p.once(Type::rej, GENERATE(mishaps()));
  p.connect();
  p.run(10ms);
  CHECK(p.server.manager.reject(p.now, p.server.id, Rej::consumer, bytes_of("no")));
  p.server.manager.release(p.now, p.server.id);
  p.run();
  CHECK(p.server.events == Kinds{Kind::request});
  CHECK(p.client.events == Kinds{Kind::rejected});
  CHECK(p.client.message.reason == Rej::consumer);
  CHECK(p.client.message.private_data()[1] == 'o');
  CHECK(p.client.incidents.at(0).owner.pid == 7);
}

TEST_CASE("MRAs keep a connection alive while slow programs think", "[cm]") {
  Pair p;
  p.server.answers = p.client.answers = false;
  p.once(Type::mra, GENERATE(mishaps()));
  p.connect();
  p.run(40s);
  p.accept(p.server.id);
  p.run(40s);
  CHECK(p.client.manager.confirm(p.client.id));
  p.run();
  CHECK(p.client.events == Kinds{Kind::reply});
  CHECK(p.server.events == Kinds{Kind::request, Kind::established});
}

TEST_CASE("a SIDR exchange passes with either message lost, repeated or late", "[cm]") {
  Pair p;
  p.once(GENERATE(Type::sidr_req, Type::sidr_rep), GENERATE(mishaps()));
  p.connect(0, Type::sidr_req);
  p.run();
  CHECK(p.server.events == Kinds{Kind::request});
  CHECK(p.client.events == Kinds{Kind::reply});
  CHECK(p.client.message.qpn == Qpn{0x100});
}

TEST_CASE("under total loss a request is sent 16 times and then times out", "[cm]") {
  Pair p;
  p.fate = [](Type) { return Pair::Delays{}; };
  const Type type = GENERATE(Type::req, Type::sidr_req);
  p.connect(0x11, type);
  p.run(9s);
  CHECK(p.count(type) == 16);
  CHECK(p.client.events == Kinds{Kind::timed_out});
  CHECK(p.client.incidents.at(0).refusal.actual == 16);
}

TEST_CASE("a request that the program never answers ends on both sides", "[cm]") {
  Pair p;
  p.server.answers = false;
  p.connect();
  p.run(70s);
  CHECK(p.server.events == Kinds{Kind::request, Kind::timed_out});
  CHECK(p.server.reported(Reason::cm_unanswered));
  CHECK(p.client.events == Kinds{Kind::rejected});
}

TEST_CASE("a peer's longest timeouts are capped", "[cm]") {
  Pair p;
  p.fate = [](Type) { return Pair::Delays{}; };
  Message req = request(1, 0x11);
  req.local_response_timeout = req.remote_response_timeout = 31;
  req.max_cm_retries = 15;
  p.inject(req);
  p.server.manager.disconnect(p.now, p.server.id);
  p.run(75s);
  CHECK(p.server.events == Kinds{Kind::request, Kind::disconnected, Kind::time_wait_exit});
}

TEST_CASE("data or a DREQ stands in for a lost RTU", "[cm]") {
  Pair p;
  p.once(Type::rtu, {});
  p.connect();
  p.run(10ms);
  REQUIRE(p.server.state() == State::rep_sent);
  if (GENERATE(true, false)) CHECK(p.server.manager.notify(p.server.id));
  p.client.manager.disconnect(p.now, p.client.id);
  p.run(10ms);
  CHECK(p.server.events == Kinds{Kind::request, Kind::established, Kind::disconnected});
}

TEST_CASE("DREQs that cross end the connection once on each side", "[cm]") {
  Pair p;
  p.connect();
  p.run();
  p.client.manager.disconnect(p.now, p.client.id);
  p.server.manager.disconnect(p.now, p.server.id);
  p.run(10ms);
  CHECK(p.client.events == Kinds{Kind::reply, Kind::disconnected});
  CHECK(p.server.events == Kinds{Kind::request, Kind::established, Kind::disconnected});
}

TEST_CASE("an id released at any step tells its peer, despite a loss, and leaves nothing", "[cm]") {
  Pair p;
  const bool client_goes = GENERATE(true, false);
  const int steps = GENERATE(1, 2, 3);
  Side& gone = client_goes ? p.client : p.server;
  Side& peer = client_goes ? p.server : p.client;
  p.client.answers = p.server.answers = false;
  p.connect();
  p.run(10ms);
  if (steps >= 2) p.accept(p.server.id);
  p.run(10ms);
  if (steps >= 3) p.client.manager.confirm(p.client.id);
  p.run(10ms);

  p.once(GENERATE(Type::rej, Type::dreq), {});
  gone.manager.release(p.now, gone.id);
  p.run(10ms);
  if (peer.state() == State::req_received) p.accept(peer.id);
  peer.manager.confirm(peer.id);
  p.run(2s);
  const bool had_rep = client_goes ? steps == 3 : steps >= 2;
  CHECK(peer.events.back() == (had_rep ? Kind::disconnected : Kind::rejected));
  peer.manager.release(p.now, peer.id);
  p.run();
  CHECK(p.is_empty());
}

TEST_CASE("a REQ from a restarted peer's QP ends the stale connection; the next passes", "[cm]") {
  Pair p;
  p.connect();
  p.run();
  // With the same seed the communication id repeats too.
  p.client.manager = Manager(1, GENERATE(0x1000, 0x5000));
  const Message req{.qpn = Qpn{0x11}, .psn = Psn(999)};
  p.client.manager.connect(p.now, {}, path_between(p.client.address, p.server.address), req);
  p.run(1s);
  CHECK(p.client.message.reason == Rej::stale_connection);
  CHECK(p.server.events.back() == Kind::disconnected);
  p.connect();
  p.run(10ms);
  CHECK(p.server.events.back() == Kind::established);
}

TEST_CASE("a DREQ for an unknown connection gets a DREP, and a REP a REJ", "[cm]") {
  Pair p;
  p.inject({.type = Type::dreq, .local_id = Id{5}, .remote_id = Id{6}});
  CHECK(p.last().type == Type::drep);
  CHECK(p.last().remote_id == Id{5});
  CHECK(p.last().local_id == Id{6});
  p.inject({.type = Type::rep, .local_id = Id{5}, .remote_id = Id{6}});
  CHECK(p.last().reason == Rej::invalid_comm_id);
  CHECK(p.is_empty());
}

TEST_CASE("a message from another address cannot end a connection", "[cm]") {
  Pair p;
  p.connect();
  p.run();
  p.inject({.type = GENERATE(Type::dreq, Type::rej),
            .local_id = p.client.id,
            .remote_id = p.server.id,
            .qpn = Qpn{0x111}},
           "192.0.2.9");
  CHECK(p.server.state() == State::established);
  CHECK(p.server.reported(Reason::cm_wrong_peer));
}

TEST_CASE("an initiator may use any source QP and one transaction id throughout", "[cm]") {
  Pair p;
  for (uint32_t n = 1; n <= 2; ++n) {
    p.inject(request(n, 0x10 + n), "192.0.2.1", Qpn{0x77});
    CHECK(p.sent.back().dest_qpn == Qpn{0x77});
    CHECK(p.last().type == Type::rep);
    CHECK(p.last().transaction == 42);
    CHECK(p.last().remote_id == Id{n});
  }
}

TEST_CASE("one peer's half-open connections are limited, and others are still served", "[cm]") {
  Pair p({.half_open_per_peer = 2});
  for (uint32_t n = 1; n <= 3; ++n) p.inject(request(n, n), "192.0.2.9");
  CHECK(p.last().reason == Rej::no_resources);
  CHECK(p.server.reported(Reason::quota_reached));
  p.connect();
  p.run();
  CHECK(p.client.state() == State::established);
  p.inject(request(3, 3), "192.0.2.9");
  CHECK(p.last().type == Type::rep);
}

TEST_CASE("a full table refuses both ways until a connection ends", "[cm]") {
  Pair p({.connections = 1});
  const Id first = p.connect();
  p.run();
  CHECK(p.connect(0x12) == Id{});
  p.inject(request(1, 1), "192.0.2.9");
  CHECK(p.last().reason == Rej::no_resources);
  p.client.manager.release(p.now, first);
  p.server.manager.release(p.now, p.server.id);
  p.run(10ms);
  CHECK(p.client.incidents.at(0).owner.pid == 7);
  p.connect(0x12);
  p.run(10ms);
  CHECK(p.client.state() == State::established);
}

TEST_CASE("ten thousand connections come and go, within the time-wait limit", "[cm]") {
  Pair p({.half_open_per_peer = 10000, .time_wait = 100});
  std::vector<Id> ids;
  for (uint32_t qpn = 1; qpn <= 10000; ++qpn) ids.push_back(p.connect(qpn));
  p.run(10ms);
  CHECK(std::ranges::count(p.server.events, Kind::established) == 10000);
  for (const Id id : ids) p.client.manager.release(p.now, id);
  p.run(10ms);
  CHECK(p.client.manager.counts() == Counts{.time_wait = 100});
  CHECK(p.client.reported(Reason::cm_time_wait_full));
  p.run();
  CHECK(p.client.manager.counts() == Counts{});
}

}  // namespace
}  // namespace uroce::test
