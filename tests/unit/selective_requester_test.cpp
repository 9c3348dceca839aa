// How the RC requester repairs a loss without going back N, and how it sizes its window.
#include <deque>

#include "tests/unit/bench.hpp"

namespace uroce::rig {
namespace {

using Psns = std::vector<uint32_t>;

constexpr Duration ack_timeout = ib_timeout(default_attributes.timeout);
constexpr Duration trip = 100us;

Psns psns(const Packets& packets) {
  Psns result;
  for (const Seen& packet : packets) result.push_back(packet.psn);
  return result;
}

Psns from_to(uint32_t first, uint32_t last) {
  Psns result;
  for (uint32_t psn = first; psn <= last; ++psn) result.push_back(psn);
  return result;
}

// A QP that has sent one Write, from PSN 100 on, a round trip ago.
struct Writer : Bench {
  explicit Writer(uint32_t packets, const transport::Tuning& tuning = {},
                  const qp::Attributes& attributes = default_attributes)
      : Bench({}, attributes, tuning) {
    post(WrOpcode::write, packets * 1024);
    run();
    now += trip;
  }

  Psns on_nak(uint32_t psn) { return psns(run({answer(psn, syndrome::sequence_error)})); }
};

TEST_CASE("a NAK brings the missing packet and the last one, which asks for an ACK") {
  Bench b;
  b.host.memory.put(base, pattern(10 * 1024));
  b.post(WrOpcode::write, 10 * 1024);
  b.run();
  CHECK(b.run({b.answer(103, syndrome::sequence_error)}) ==
        Packets{{op::write_middle, 103}, {op::write_last, 109}});
  CHECK(std::ranges::equal(b.sent(0).payload, b.host.memory.get(base + 3 * 1024, 1024)));
  CHECK(std::ranges::equal(b.sent(1).payload, b.host.memory.get(base + 9 * 1024, 1024)));
  CHECK(b.sent(1).ack_request);
  CHECK(b.run({b.answer(109)}).empty());
  CHECK(statuses(b.qp.send_cq) == Statuses{WcStatus::success});
  CHECK(b.qp.endpoint.counters.retransmitted == 2);
}

TEST_CASE("a peer that NAKs the very next PSN is sent all the rest, and tried again later") {
  Writer b(100, whole_window);
  CHECK(b.on_nak(101) == Psns{101, 199});
  CHECK(b.on_nak(102) == from_to(102, 199));
  for (uint32_t gap = 104; gap < 104 + 2 * 16; gap += 2) CHECK(b.on_nak(gap) == from_to(gap, 199));
  CHECK(b.on_nak(140) == Psns{140, 199});
}

TEST_CASE("a peer that has kept packets is sent a longer run for each neighbouring gap") {
  Writer b(100, whole_window);
  CHECK(b.on_nak(101) == Psns{101, 199});
  CHECK(b.on_nak(110) == Psns{110, 199});
  CHECK(b.on_nak(111) == Psns{111, 112, 113, 114, 199});
  Psns sixteen = from_to(115, 130);
  sixteen.push_back(199);
  CHECK(b.on_nak(115) == sixteen);
  CHECK(b.on_nak(131) == from_to(131, 199));
}

TEST_CASE("a NAK that comes again brings the repair again, three times, and costs no retry") {
  qp::Attributes attributes = default_attributes;
  attributes.retry_count = 1;
  Writer b(10, {}, attributes);
  for (int i = 0; i < 4; ++i) CHECK(b.on_nak(103) == Psns{103, 109});
  CHECK(b.on_nak(103).empty());
  CHECK(b.qp.state() == QpState::rts);
}

TEST_CASE("after a loss, two round trips of silence draw a probe, and the wait doubles") {
  Writer b(10);
  b.on_nak(103);
  for (Duration wait = 2 * trip; wait < 20 * trip; wait *= 2) {
    CHECK(b.wait(wait - 1ns).empty());
    CHECK(psns(b.wait(1ns)) == Psns{103, 109});
    CHECK(b.sent(1).ack_request);
  }
}

TEST_CASE("with no recent loss, nothing is sent again before the timeout") {
  Writer b(10);
  if (GENERATE(false, true)) b.on_nak(103);
  b.run({b.answer(109)});
  b.wait(transport::Tuning{}.loss_memory);
  b.post(WrOpcode::write);
  b.run();
  CHECK(b.wait(ack_timeout - 1ns).empty());
  CHECK(psns(b.wait(1ns)) == Psns{110});
}

TEST_CASE("probes bring retry exceeded neither sooner nor later") {
  qp::Attributes attributes = default_attributes;
  attributes.retry_count = GENERATE(as<uint8_t>(), 1, 3, 7);
  Writer b(10, {}, attributes);
  b.on_nak(103);
  b.run({b.answer(109)});
  REQUIRE(statuses(b.qp.send_cq) == Statuses{WcStatus::success});

  b.post(WrOpcode::write);
  b.run();
  const Time end = b.now + (attributes.retry_count + 1) * ack_timeout;
  size_t tries = 0;
  while (b.host.engine.deadline() < end) tries += b.wait(b.host.engine.deadline() - b.now).size();
  CHECK(tries > attributes.retry_count);
  CHECK(b.qp.state() == QpState::rts);
  b.wait(end - b.now);
  CHECK(statuses(b.qp.send_cq) == Statuses{WcStatus::retry_exceeded});
}

TEST_CASE("a Read is asked again for its missing responses alone") {
  Bench b;
  b.post(WrOpcode::read, 5 * 1024);
  b.run();
  CHECK(b.run({b.response(op::read_first, 100, 1024), b.response(op::read_middle, 103, 1024),
               b.response(op::read_last, 104, 1024)}) == Packets{{op::read_request, 101}});
  CHECK(b.sent(0).address == 0x5000 + 1024);
  CHECK(b.sent(0).length == 2048);
  CHECK(b.qp.send_cq.poll().empty());
  // The spec starts afresh, and rxe goes on in the middle.
  CHECK(b.run({b.response(GENERATE(op::read_first, op::read_middle), 101, 1024),
               b.response(op::read_last, 102, 1024)})
            .empty());
  CHECK(statuses(b.qp.send_cq) == Statuses{WcStatus::success});
  for (uint32_t i = 0; i < 5; ++i)
    CHECK(b.host.memory.get(base + i * 1024, 1024) == pattern(1024, 100 + i));
}

TEST_CASE("an atomic whose response is lost is sent again alone, and work completes in order") {
  Bench b;
  for (const WrOpcode each : {WrOpcode::fetch_add, WrOpcode::write, WrOpcode::read}) b.post(each);
  b.run();
  CHECK(b.run({b.response(op::read_only, 102, 8)}) == Packets{{op::fetch_add, 100}});
  CHECK(b.qp.send_cq.poll().empty());
  CHECK(b.is_untouched());
  CHECK(b.run({b.response(op::atomic_acknowledge, 100)}).empty());
  const auto completions = b.qp.send_cq.poll();
  REQUIRE(completions.size() == 3);
  for (uint64_t i = 0; i < 3; ++i) CHECK(completions[i].wr_id == i);
  CHECK(b.host.memory.get(base, 8) == pattern(8, 102));
}

TEST_CASE("a timeout cuts the window to one packet, and each ACK doubles it") {
  Writer b(400);
  CHECK(psns(b.wait(ack_timeout)) == Psns{100});
  CHECK(psns(b.run({b.answer(100)})) == from_to(101, 102));
  CHECK(psns(b.run({b.answer(102)})) == from_to(103, 106));
}

TEST_CASE("with no congestion control, a timeout leaves the window whole") {
  Writer b(400, whole_window);
  CHECK(b.wait(ack_timeout).size() == limits::qp_window);
}

TEST_CASE("a burst of loss halves the window, and isolated losses leave it") {
  const uint32_t losses = GENERATE(6U, 30U);
  Writer b(500);
  uint32_t highest = 100 + limits::qp_window - 1;
  for (uint32_t i = 0; i < losses; ++i)
    for (const uint32_t psn : b.on_nak(100 + 2 * i)) highest = std::max(highest, psn);
  const size_t window = b.run({b.answer(highest)}).size();
  if (losses == 6) {
    CHECK(window == limits::qp_window);
  } else {
    CHECK(window >= limits::qp_window / 2);
    CHECK(window < limits::qp_window * 2 / 3);
  }
}

// Like rxe in an emulated guest, this peer takes 80 packets in a timeout, and answers each repeat.
TEST_CASE("a slow peer that lets one timeout pass is not given up for the repeats that follow") {
  const bool goes_back = GENERATE(false, true);
  transport::Tuning tuning{.qp_window = 512, .peer_window = 512};
  if (goes_back) tuning.recovery = transport::RecoveryMode::go_back_n;
  qp::Attributes attributes = with_mtu(256);
  attributes.retry_count = 1;
  Bench b({}, attributes, tuning);
  for (int i = 0; i < 16; ++i) b.post(WrOpcode::write, 64 * 256);
  std::deque<std::pair<uint32_t, bool>> queue;
  const auto enqueue = [&](const Packets& sent) {
    for (size_t i = 0; i < sent.size(); ++i) queue.emplace_back(sent[i].psn, b.sent(i).ack_request);
  };
  enqueue(b.run());
  enqueue(b.wait(ack_timeout));
  for (uint32_t expected = 100; !queue.empty(); queue.pop_front()) {
    enqueue(b.wait(ack_timeout / 80));
    const auto [psn, asks] = queue.front();
    const bool is_new = psn == expected;
    expected += is_new ? 1 : 0;
    if (asks || !is_new) enqueue(b.run({b.answer(expected - 1)}));
  }
  const Statuses ends = statuses(b.qp.send_cq);
  CHECK(ends.size() == 16);
  CHECK(std::ranges::count(ends, WcStatus::retry_exceeded) == (goes_back ? 1 : 0));
}

TEST_CASE("a second answer puts off the timeout once for each packet that was sent again") {
  const bool goes_back = GENERATE(false, true);
  transport::Tuning tuning = whole_window;
  if (goes_back) tuning.recovery = transport::RecoveryMode::go_back_n;
  Writer b(3, tuning);
  b.run({b.answer(100)});
  REQUIRE(psns(b.wait(ack_timeout)) == Psns{101, 102});
  const Time resent_at = b.now;
  for (int i = 0; i < 3; ++i) {
    b.now += ack_timeout / 4;
    CHECK(b.run({b.answer(100)}).empty());
  }
  b.now = resent_at + ack_timeout + (goes_back ? 0ns : 2 * (ack_timeout / 4)) - 1ns;
  CHECK(b.run().empty());
  CHECK(psns(b.wait(1ns)) == Psns{101, 102});
}

TEST_CASE("a second answer puts off nothing once a packet behind the repeats is answered") {
  Writer b(2, whole_window);
  b.wait(ack_timeout);
  b.now += 1min;  // Past the probes that follow a loss.
  b.post(WrOpcode::write, 2 * 1024);
  b.run({b.answer(101)});
  b.run({b.answer(102)});
  b.now += ack_timeout / 2;
  b.run({b.answer(101)});
  CHECK(psns(b.wait(ack_timeout - ack_timeout / 2)) == Psns{103});
}

TEST_CASE("the window grows on a long link, up to its limit, and not on a short one") {
  const Duration round_trip = GENERATE(as<Duration>(), 100us, 10ms);
  Bench b({.depth = 256}, with_mtu(256));
  size_t most = 0;
  size_t posted = 0;
  size_t acknowledged = 0;
  for (unsigned round = 0; round < 100; ++round) {
    for (; posted < 64 + acknowledged / 256; ++posted) b.post(WrOpcode::write, 0x10000, 0);
    const Packets sent = b.run();
    most = std::max(most, sent.size());
    acknowledged += sent.size();
    b.now += round_trip;
    b.receive({b.answer(sent.back().psn)});
  }
  CHECK(most == (round_trip == 10ms ? limits::long_window : limits::qp_window));
}

}  // namespace
}  // namespace uroce::rig
