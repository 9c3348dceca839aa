// What the RC responder keeps of the packets that come after a gap, and what it tells the peer.
#include "tests/unit/bench.hpp"

namespace uroce::rig {
namespace {

Seen missing(uint32_t psn, uint32_t msn = 0) { return nak(syndrome::sequence_error, psn, msn); }

TEST_CASE("packets after a gap change nothing until it is filled, and then run in order") {
  Bench b;
  CHECK(b.run({b.request(op::write_only, 101), b.request(op::write_only, 102)}) ==
        Packets{missing(100)});
  CHECK(b.reason() == "packet_kept");
  CHECK(b.is_untouched());
  CHECK(b.run({b.request(op::write_only, 100)}).back() == ack(102, 3));
  CHECK(b.host.memory.get(base, 8) == pattern(8, 102));
  CHECK(b.qp.endpoint.counters.early_requests == 2);
}

TEST_CASE("each gap gets its NAK as soon as the one before it is filled") {
  Bench b;
  b.run({b.request(op::write_only, 101), b.request(op::write_only, 103)});
  CHECK(b.run({b.request(op::write_only, 100)}).back() == missing(102, 2));
  CHECK(b.run({b.request(op::write_only, 102)}).back() == ack(103, 4));
}

TEST_CASE("a gap gets another NAK when the peer sends again and still leaves it") {
  Bench b;
  b.run({b.request(op::write_only, 101)});
  CHECK(b.run({b.request(op::write_only, 102)}).empty());
  CHECK(b.run({b.request(op::write_only, 102)}) == Packets{missing(100)});
}

TEST_CASE("a long gap draws no NAK while it is being filled") {
  Bench b;
  b.run({b.request(op::write_only, 110)});
  for (uint32_t psn = 100; psn < 109; ++psn)
    CHECK(b.run({b.request(op::write_only, psn)}) == Packets{ack(psn, psn - 99)});
  CHECK(b.run({b.request(op::write_only, 109)}).back() == ack(110, 11));
}

TEST_CASE("what is kept is forgotten before its sender can time out and use the PSNs anew") {
  Bench b;
  b.run({b.request(op::write_only, 101)});
  const Duration patience = ib_timeout(default_attributes.timeout);
  SECTION("by its timer") {
    b.wait(patience / 2);
    CHECK(b.host.engine.kept_packets() == 1);
    b.wait(patience / 2 - 1ns);
    CHECK(b.host.engine.kept_packets() == 0);
  }
  SECTION("though no pass came in between") { b.now += patience; }
  CHECK(b.run({b.request(op::write_only, 100)}) == Packets{ack(100, 1)});
  CHECK(b.host.memory.get(base, 8) == pattern(8, 100));
}

TEST_CASE("an atomic that was kept runs once, however often it comes") {
  Bench b;
  const Crafted add = b.request(op::fetch_add, 101);
  b.run({add, add});
  b.run({b.request(op::fetch_add, 100), add});
  const uint64_t sum = 2 * add.operand;
  CHECK(std::ranges::equal(b.host.memory.get(base, 8), bytes_of(sum)));
}

TEST_CASE("a kept request meets its checks in its turn") {
  Bench b;
  Crafted bad = b.request(op::write_only, 101);
  bad.rkey = Rkey{0x99};
  b.run({bad, b.request(op::write_only, 102)});
  CHECK(b.qp.state() == QpState::rts);
  CHECK(b.run({b.request(op::write_only, 100)}).back() == nak(syndrome::access_error, 101, 1));
  CHECK(b.host.memory.get(base, 8) == pattern(8, 100));
  CHECK(b.host.engine.kept_packets() == 0);
}

TEST_CASE("a static QP, and any QP under go-back-n, keeps nothing and NAKs a gap once") {
  const bool is_static = GENERATE(true, false);
  using enum transport::RecoveryMode;
  Bench b({.depth = is_static ? 0U : 16U}, default_attributes,
          {.recovery = is_static ? selective : go_back_n});
  CHECK(b.run({b.request(op::write_only, 101)}) == Packets{missing(100)});
  CHECK(b.run({b.request(op::write_only, 101)}).empty());
  CHECK(b.run({b.request(op::write_only, 100)}) == Packets{ack(100, 1)});
}

TEST_CASE("nothing is kept while a Send waits for a receive") {
  Bench b;
  b.run({b.request(op::send_only, 101), b.request(op::write_only, 102)});
  CHECK(b.host.engine.kept_packets() == 2);
  CHECK((b.run({b.request(op::write_only, 100)}).back().syndrome & syndrome::kind_mask) ==
        syndrome::rnr);
  b.run({b.request(op::write_only, 102)});
  CHECK(b.host.engine.kept_packets() == 0);
}

TEST_CASE("a QP keeps packets only so far past its gap") {
  Bench b;
  b.run({b.request(op::write_only, 101), b.request(op::write_only, 100 + limits::kept_by_qp)});
  CHECK(b.host.engine.kept_packets() == 2);
  b.run({b.request(op::write_only, 101 + limits::kept_by_qp)});
  CHECK(b.host.engine.kept_packets() == 2);
  CHECK(b.reason() == "keeping_full");
}

TEST_CASE("an lcore keeps only so many packets, and a QP that fails gives its own back") {
  Bench b;
  for (uint32_t qps = 0; qps <= limits::kept_by_lcore / limits::kept_by_qp; ++qps) {
    const Qpn qpn = qps == 0 ? b.qp.qpn() : b.add_qp().qpn();
    for (uint32_t ahead = 1; ahead <= limits::kept_by_qp; ++ahead) {
      Crafted early = b.request(op::write_only, 100 + ahead);
      early.dest_qpn = qpn;
      b.receive({early});
    }
  }
  CHECK(b.host.engine.kept_packets() == limits::kept_by_lcore);
  CHECK(b.reason() == "keeping_full");
  b.host.engine.fail(b.qp.endpoint, {{Reason::fault_injected}});
  b.run();
  CHECK(b.host.engine.kept_packets() == limits::kept_by_lcore - limits::kept_by_qp);
}

TEST_CASE("a part of a Read that is asked for again leaves the rest of it owed") {
  Bench b;
  Crafted part = b.request(op::read_request, 101, 1024);
  part.address += 1024;
  const Packets sent = b.run({b.request(op::read_request, 100, 100 * 1024), part});
  CHECK(sent.size() == 101);
  CHECK(std::ranges::count(sent, 101U, &Seen::psn) == 2);
  CHECK(sent.back().psn == 199);
}

}  // namespace
}  // namespace uroce::rig
