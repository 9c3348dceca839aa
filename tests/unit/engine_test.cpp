// What the engine tells its caller of turns and trains, and how it keeps its invariants.
#include "tests/unit/bench.hpp"

namespace uroce::rig {
namespace {

TEST_CASE("a doorbell's ticket is served once its QP, and all before it, have had a turn") {
  Bench b;
  Qp& second = b.add_qp();
  transport::Engine& engine = b.host.engine;
  b.qp.enqueue({WrOpcode::write, {b.sge(100 * 1024)}});  // Its first turn fills a pass.
  second.enqueue({WrOpcode::write, {b.sge(8)}});
  const uint64_t early = engine.doorbell(b.qp.endpoint);
  const uint64_t late = engine.doorbell(second.endpoint);
  CHECK(engine.doorbell(b.qp.endpoint) == early);
  CHECK(!engine.has_served(early));

  REQUIRE(b.pass().size() == 64);
  CHECK(engine.has_served(early));
  CHECK(!engine.has_served(late));
  b.pass();
  CHECK(engine.has_served(late));
  CHECK(second.endpoint.counters.tx_packets == 1);
}

TEST_CASE("the train's length tells an outlet which follower an incident is about") {
  struct Watcher : Host {
    using Host::Host;
    void report(const Incident& /*incident*/) override { lengths.push_back(engine.train_length()); }
    std::vector<size_t> lengths;
  } host(1, 0);
  Qp& qp = host.add_qp();
  host.bring_up(qp, default_attributes, path_between(1, 2));
  const auto pass_with = [&](std::initializer_list<uint32_t> psns) {
    std::vector<Buffer> frames;
    for (const uint32_t psn : psns) {
      frames.push_back(make_frame(
          path_between(2, 1), {.opcode = op::write_only, .dest_qpn = qp.qpn(), .psn = Psn(psn)}));
    }
    host.pass(Time{}, frames);
  };
  pass_with({100, 101, 101, 102, 100});
  pass_with({103, 103});
  CHECK(host.lengths == std::vector<size_t>{2, 4, 1});
}

TEST_CASE("packets sent to an old peer do not count against a new one's window") {
  Bench b({}, default_attributes, {.peer_window = 4});
  b.post(WrOpcode::write, 4 * 1024);
  REQUIRE(b.run().size() == 4);
  b.host.move(b.qp, QpState::sqd);
  b.host.move(b.qp, QpState::sqd, qp::attr::address, {}, path_between(1, 3));
  b.from = path_between(3, 1);
  b.run({b.answer(100)});
  b.host.post(b.add_qp({}, default_attributes, 3), {WrOpcode::write, {b.sge(4 * 1024)}});
  CHECK(b.run().size() == 4);
}

TEST_CASE("a new Read takes the place of a replay that is still owed") {
  qp::Attributes attributes = default_attributes;
  attributes.max_dest_rd_atomic = 1;
  Bench b({}, attributes);
  b.run({b.request(op::read_request, 100)});
  b.host.room = 0;
  b.pass({b.request(op::read_request, 100), b.request(op::read_request, 101)});
  b.host.room = Host::unlimited;
  CHECK(b.run() == Packets{{op::read_only, 101, syndrome::ack, 2}});
}

TEST_CASE("a broken invariant names itself") {
  transport::SendWindow window(0);
  window.extend_to(2);
  window.on_sent(1, 2, false);
  window.check_invariants();
  window.acknowledge_before(2, 2);
  std::string message;
  try {
    window.check_invariants();
  } catch (const BrokenInvariant& error) {
    message = error.what();
  }
  CHECK(message.ends_with("acked <= next <= sent <= end"));
}

TEST_CASE("a pass finds a receive that was borrowed behind the responder's back") {
  Bench b;
  b.qp.receives.post(0, {b.sge(8)});
  qp::Receive receive;
  REQUIRE(b.qp.receives.queue.borrow(receive));
  CHECK_THROWS_AS(b.pass({b.request(op::write_only, 100)}), BrokenInvariant);
}

TEST_CASE("refusals are equal by their field's text, wherever it is kept") {
  const std::string copy = "opcode";
  CHECK(Refusal{.field = "opcode"} == Refusal{.field = copy.c_str()});
  CHECK(Refusal{.field = "opcode"} != Refusal{.field = "length"});
}

}  // namespace
}  // namespace uroce::rig
