// Each field of a Tuning has its effect.
#include "mr/local_memory.hpp"
#include "tests/unit/bench.hpp"

namespace uroce::rig {
namespace {

using transport::Tuning;

TEST_CASE("a QP's ACK timeout is raised to the tuning's floor, and never lowered to it") {
  const auto [floor, expected] = GENERATE(table<Duration, Duration>(
      {{0ns, ib_timeout(8)}, {Tuning{}.least_ack_timeout, ib_timeout(12)}, {1s, 1s}}));
  qp::Attributes attributes = default_attributes;
  attributes.timeout = 8;
  Bench b({}, attributes, {.least_ack_timeout = floor});
  b.post(WrOpcode::write);
  const Packets first_try = b.run();
  REQUIRE(first_try.size() == 1);
  CHECK(b.wait(expected - 1ns).empty());
  CHECK(b.wait(1ns) == first_try);
}

TEST_CASE("a QP keeps as many packets in flight as its tuned window") {
  const uint32_t window = GENERATE(1U, 5U, 32U);
  Bench b({}, default_attributes, {.qp_window = window});
  b.post(WrOpcode::write, 100 * 1024);
  REQUIRE(b.run().size() == window);
  CHECK(b.sent(window - 1).ack_request);
  CHECK(b.run({b.answer(100)}).size() == 1);
}

TEST_CASE("QPs to one peer together keep to its tuned window") {
  Bench b({}, default_attributes, {.qp_window = 8, .peer_window = 11});
  b.post(WrOpcode::write, 20 * 1024);
  b.host.post(b.add_qp(), {WrOpcode::write, {b.sge(20 * 1024)}});
  CHECK(b.run().size() == 11);
}

TEST_CASE("a long Read is asked for in pieces that fit both windows") {
  const auto [qp_window, peer_window, piece] = GENERATE(
      table<uint32_t, uint32_t, uint32_t>({{1, 192, 1}, {12, 192, 4}, {128, 3, 2}, {128, 1, 1}}));
  Bench b({}, default_attributes, {.qp_window = qp_window, .peer_window = peer_window});
  b.post(WrOpcode::read, 16 * 1024);
  REQUIRE(!b.run().empty());
  CHECK(b.sent(0).length == piece * 1024);
  for (uint32_t i = 0; i < 16; ++i) {
    const uint8_t opcode = op::read_response(i % piece == 0, (i + 1) % piece == 0);
    b.run({b.response(opcode, 100 + i, 1024)});
  }
  CHECK(statuses(b.qp.send_cq) == Statuses{WcStatus::success});
}

TEST_CASE("an engine takes the size of a peer's window from the windows that it shares") {
  Host host(1, 0, std::make_shared<transport::PeerWindows>(1, Tuning{.peer_window = 3}));
  CHECK(host.engine.tuning().peer_window == 3);
}

TEST_CASE("unanswered packets leave the peer's window after the tuned lifetime") {
  Bench b({}, default_attributes, {.peer_window = 4, .share_lifetime = 3ms});
  b.post(WrOpcode::write, 4 * 1024);
  REQUIRE(b.run().size() == 4);
  b.host.post(b.add_qp(), {WrOpcode::write, {b.sge(8)}});
  CHECK(b.wait(3ms - 1ns).empty());
  CHECK(b.wait(1ns).size() == 1);
}

TEST_CASE("a QP that streams has its CQ events held back as the tuning says") {
  // A Send of 1 KiB arrives every 10 us.
  const auto [bulk_bytes, delay, first_event] = GENERATE(table<uint64_t, Duration, Duration>(
      {{1024, 50us, 50us}, {1024, 20us, 20us}, {1024, 0us, 0us}, {1025, 50us, 0us}}));
  Bench b({}, default_attributes, {.longest_event_delay = delay, .bulk_bytes = bulk_bytes});
  for (uint32_t i = 0; i < 10 && b.qp.receive_cq.announcements.empty(); ++i) {
    b.now = Time{} + i * 10us;
    b.qp.receives.post(i, {b.sge(1024)});
    b.pass({b.request(op::send_only, 100 + i, 1024)});
    CHECK(b.qp.receive_cq.poll().size() == 1);
  }
  CHECK(b.now == Time{} + first_event);
}

TEST_CASE("an engine seals and checks frames with its tuned CRC") {
  // A way that gives a wrong result shows where it was used.
  constexpr uint32_t mark = 0x5a5a5a5a;
  const wire::CrcWay marking{[](uint32_t, Bytes, const wire::CrcMask&) { return mark; },
                             [](uint32_t, Bytes, uint8_t*) { return mark; }};
  Bench b({}, default_attributes, {.crc = marking});
  mr::PlainMemory plain;
  const Buffer bytes(1024);
  const auto address = reinterpret_cast<uint64_t>(bytes.data());
  const Rkey key = b.host.add_region(address, bytes.size(), all_rights, &plain).key;
  std::vector reads{b.request(op::read_request, 100, 8), b.request(op::read_request, 101, 1024)};
  for (Crafted& read : reads) std::tie(read.address, read.rkey) = std::pair(address, key);
  b.receive(reads);
  CHECK(b.host.followers == 0);
  REQUIRE(b.host.sent.size() == 2);
  for (const Buffer& frame : b.host.sent) CHECK(load<uint32_t>(&frame[frame.size() - 4]) == mark);
}

TEST_CASE("an engine with the table's CRC sends the same frames") {
  Bench usual;
  Bench by_table({}, default_attributes, {.crc = wire::table_crc()});
  for (Bench* b : {&usual, &by_table}) {
    b->post(WrOpcode::write, 1030);
    REQUIRE(b->run().size() == 2);
  }
  CHECK((usual.frames == by_table.frames));
}

TEST_CASE("a tuning that is out of range is refused by the field's name") {
  const auto complaint = [](const Tuning& tuning) {
    try {
      const Host host(1, 0, std::make_shared<transport::PeerWindows>(), 0, tuning);
    } catch (const std::invalid_argument& error) {
      return std::string(error.what());
    }
    return std::string();
  };
  CHECK(complaint({}).empty());
  CHECK(complaint({.qp_window = 513}) == "qp_window is 513 packets, and must be from 1 to 512");
  CHECK(complaint({.qp_window = 0}).starts_with("qp_window"));
  CHECK(complaint({.peer_window = 769}).starts_with("peer_window"));
  CHECK(complaint({.least_ack_timeout = -1ns}).starts_with("least_ack_timeout"));
  CHECK(complaint({.share_lifetime = Duration::max()}).starts_with("share_lifetime"));
  CHECK(complaint({.longest_event_delay = -1ns}).starts_with("longest_event_delay"));
  CHECK(complaint({.crc = {}}).starts_with("crc"));
  CHECK_THROWS_AS(transport::PeerWindows(1, {.peer_window = 0}), std::invalid_argument);
}

}  // namespace
}  // namespace uroce::rig
