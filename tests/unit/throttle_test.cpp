// What CNPs do to a QP's sending, and which frames are ECN-capable.
#include "tests/unit/bench.hpp"

namespace uroce::throttle_test {
namespace {

using namespace rig;
using transport::Throttle;

constexpr transport::CongestionMode none = transport::CongestionMode::none;
constexpr QpOptions static_options{.depth = 0,
                                   .leniency = {.any_peer = true, .reply_to_sender = true}};

Crafted cnp(const Bench& b) { return {{.opcode = op::cnp, .dest_qpn = b.qp.qpn()}, Buffer(16)}; }

// Returns the rate in bits a second, which then holds for 300 us.
double slow_down(Bench& b, int cuts) {
  for (int i = 0; i < cuts; ++i) {
    b.now += 4us;
    b.run({cnp(b)});
  }
  return b.qp.endpoint.throttle.rate(b.now).value_or(0);
}

struct Sent {
  double bits = 0;
  size_t frames = 0;
  size_t largest_burst = 0;
};

// Runs each pass `lateness` after the engine asks for it.
Sent run_for(Bench& b, Duration time, Duration lateness = {}) {
  Sent sent;
  for (const Time end = b.now + time;; b.now = b.host.engine.deadline() + lateness) {
    sent.largest_burst = std::max(sent.largest_burst, b.run().size());
    sent.frames += b.frames.size();
    for (const Buffer& frame : b.frames) sent.bits += 8.0 * static_cast<double>(frame.size());
    if (b.host.engine.deadline() > end - lateness) return sent;
  }
}

// Within a frame, as the first leaves at once.
void check_rate(const Sent& sent, double rate, Duration time) {
  const double expected = rate * std::chrono::duration<double>(time).count();
  REQUIRE(sent.frames > 10);
  CHECK(sent.bits >= expected);
  CHECK(sent.bits <= expected + 8 * 1100);
}

TEST_CASE("after CNPs, a QP's requests leave one by one at its rate") {
  const QpType type = GENERATE(QpType::rc, QpType::uc, QpType::ud);
  Bench b({.type = type});
  b.host.addresses[0] = {default_pd, wire::Route(path_between(1, 2))};
  const double rate = slow_down(b, 5);
  for (int i = 0; i < 60; ++i) b.post(WrOpcode::send, 1024);
  const Sent sent = run_for(b, 280us);
  check_rate(sent, rate, 280us);
  CHECK(sent.largest_burst == 1);
  CHECK(sent.frames + run_for(b, 1ms).frames == 60);
}

TEST_CASE("after CNPs, Read responses leave one by one at the QP's rate") {
  Bench b(GENERATE(QpOptions{}, QpOptions(static_options)));
  const double rate = slow_down(b, 5);
  b.receive({b.request(op::read_request, 100, 60 * 1024)});
  const Sent sent = run_for(b, 280us);
  check_rate(sent, rate, 280us);
  CHECK(sent.largest_burst == 1);
  CHECK(sent.frames + run_for(b, 1ms).frames == 60);
}

TEST_CASE("a throttled QP keeps its rate when every pass comes late") {
  Bench b({.type = QpType::uc});
  const double rate = slow_down(b, 4);
  b.post(WrOpcode::write, 256 * 1024);
  const Time start = b.now;
  const Sent sent = run_for(b, 280us, GENERATE(50us, 100us));
  check_rate(sent, rate, b.now - start);
}

TEST_CASE("a throttled QP makes up for only so much lateness, and not for being idle") {
  Bench b({.type = QpType::uc});
  const double rate = slow_down(b, 5);
  SECTION("late") {
    b.post(WrOpcode::write, 256 * 1024);
    b.run();
    Sent burst{.frames = b.wait(290us).size()};
    burst.bits = 8.0 * static_cast<double>(burst.frames * b.frames.at(0).size());
    check_rate(burst, rate, Throttle::most_lateness);
  }
  SECTION("idle") {
    b.post(WrOpcode::write, 2048);
    REQUIRE(run_for(b, 50us).frames == 2);
    b.now += 200us;
    b.post(WrOpcode::write, 256 * 1024);
    CHECK(b.run().size() == 1);
  }
}

TEST_CASE("a QP that is back at line rate has no throttle and no timer") {
  Bench b({.type = QpType::uc});
  slow_down(b, 5);
  CHECK(b.host.engine.deadline() == never);
  b.now += 10ms;
  b.post(WrOpcode::write, 20 * 1024);
  CHECK(b.run().size() == 20);
  CHECK_FALSE(b.qp.endpoint.throttle.is_on());
  CHECK(b.host.engine.deadline() == never);
}

TEST_CASE("a long wait for the throttle ends when the rate rises") {
  Bench b({.type = QpType::uc});
  REQUIRE(slow_down(b, 30) == 1e6);
  b.post(WrOpcode::write, 10 * 1024);
  CHECK(run_for(b, 299us).frames == 1);
  CHECK(run_for(b, 320us).frames == 9);
}

TEST_CASE("under a flood of CNPs, requests and Read responses both go on within the ACK timeout") {
  Bench b({}, with_mtu(4096));
  slow_down(b, 30);
  b.post(WrOpcode::write, 32 * 4096);
  b.receive({b.request(op::read_request, 100, 32 * 4096)});
  std::array latest{b.now, b.now};
  for (const Time end = b.now + 40ms; b.now < end; b.now += 10us) {
    for (const Seen& seen : b.run({cnp(b)})) latest[wire::info(seen.opcode).is_response()] = b.now;
    if (b.now - std::ranges::min(latest) > transport::Tuning().least_ack_timeout / 4) FAIL();
  }
  CHECK(b.qp.endpoint.throttle.rate(b.now) == 1e6);
  CHECK(b.qp.state() == QpState::rts);
}

TEST_CASE("a QP that owes no response slows down further, yet answers a Read in time") {
  Bench b({}, with_mtu(4096));
  slow_down(b, 30);
  b.post(WrOpcode::write, 32 * 4096);
  REQUIRE(b.run().size() == 1);
  for (const Time end = b.now + 10ms; b.now < end; b.now += 10us) {
    if (!b.run({cnp(b)}).empty()) FAIL();
  }
  b.run({b.request(op::read_request, 100)});
  Packets sent = b.wait(Throttle::longest_response_wait);
  std::ranges::copy(b.wait(Throttle::longest_response_wait), std::back_inserter(sent));
  CHECK(std::ranges::count(sent, op::read_only, &Seen::opcode) == 1);
}

TEST_CASE("a throttled QP acknowledges at once") {
  Bench b;
  slow_down(b, 30);
  b.post(WrOpcode::write, 4096);
  REQUIRE(b.run().size() == 1);
  CHECK(b.run({b.request(op::write_only, 100)}) == Packets{ack(100, 1)});
}

TEST_CASE("only its peer's CNP slows a QP, and only while the QP can send") {
  Bench b;
  std::string reason;
  SECTION("another sender") { b.from = path_between(3, 1), reason = "wrong_peer"; }
  SECTION("RESET") { b.host.move(b.qp, QpState::reset), reason = "qp_not_ready"; }
  SECTION("ERR") { b.host.move(b.qp, QpState::error), reason = "qp_in_error"; }
  CHECK(slow_down(b, 1) == 0);
  CHECK(b.reason() == reason);
}

TEST_CASE("a reset takes the throttle off") {
  Bench b;
  REQUIRE(slow_down(b, 1) != 0);
  b.host.move(b.qp, QpState::reset);
  CHECK_FALSE(b.qp.endpoint.throttle.is_on());
}

TEST_CASE("with no congestion control, CNPs are counted and frames are not ECN-capable") {
  Bench b({}, default_attributes, {.congestion = none});
  CHECK(slow_down(b, 3) == 0);
  CHECK(b.qp.endpoint.counters.cnps == 3);
  b.post(WrOpcode::write, 8 * 1024);
  REQUIRE(b.run().size() == 8);
  CHECK(b.sent(0).traffic_class() == 0);
}

TEST_CASE("a program's frames have ECT(0), unless it asks for ECT(1)") {
  Bench b;
  const auto [asked, sent] = GENERATE(table<int, int>({{0, 2}, {1, 1}, {2, 2}, {3, 2}}));
  Qp& qp = b.host.add_qp();
  b.host.bring_up(qp, default_attributes,
                  path_between(1, 2).with({.traffic_class = static_cast<uint8_t>(0x68 | asked)}));
  b.host.post(qp, {});
  REQUIRE(b.run().size() == 1);
  CHECK(b.sent(0).traffic_class() == (0x68 | sent));
}

TEST_CASE("a static QP's answer is ECN-capable if its request was, given congestion control") {
  const bool controls = GENERATE(true, false);
  Bench b(static_options, default_attributes,
          controls ? transport::Tuning{} : transport::Tuning{.congestion = none});
  uint32_t psn = 100;
  for (const int ecn : {0, 2, 1, 0, 3}) {
    b.from.traffic_class = static_cast<uint8_t>(ecn);
    const size_t count = b.run({b.request(op::write_only, psn++)}).size();
    CHECK(b.sent(count - 1).traffic_class() == (controls && ecn != 0 ? 2 : 0));
  }
}

TEST_CASE("marked packets draw CNPs at least 4 us apart") {
  Bench b;
  b.from.traffic_class = 3;
  for (uint32_t i = 0; i < 20; ++i, b.now += 1us) b.run({b.request(op::write_only, 100 + i)});
  CHECK(b.qp.endpoint.counters.cnps_sent == 5);
}

}  // namespace
}  // namespace uroce::throttle_test
