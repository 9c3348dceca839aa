// How the RC requester takes answers, and what it does when they are bad or missing.
#include "tests/unit/bench.hpp"

namespace uroce::rig {
namespace {

using enum WrOpcode;

constexpr Duration timeout = ib_timeout(default_attributes.timeout);
constexpr uint8_t rnr_nak = syndrome::rnr | 12;
constexpr Duration rnr_wait = 640us;
const transport::Tuning going_back{.recovery = transport::RecoveryMode::go_back_n};

qp::Attributes with_retries(uint8_t retry_count, uint8_t rnr_retry = 7) {
  qp::Attributes attributes = default_attributes;
  attributes.retry_count = retry_count;
  attributes.rnr_retry = rnr_retry;
  return attributes;
}

TEST_CASE("a silent peer gets retry_count more tries, a timeout apart") {
  const uint8_t retries = GENERATE(as<uint8_t>(), 0, 1, 7);
  Bench b({}, with_retries(retries), whole_window);
  b.post(write);
  b.post(write, 8, 0);
  const Packets both = b.run();
  for (uint8_t i = 0; i < retries; ++i) {
    CHECK(b.wait(timeout - 1ns).empty());
    CHECK(b.wait(1ns) == both);
  }
  CHECK(b.qp.send_cq.poll().empty());
  CHECK(b.wait(timeout).empty());
  CHECK(statuses(b.qp.send_cq) == Statuses{WcStatus::retry_exceeded, WcStatus::flushed});
  CHECK(b.reason() == "retry_exceeded");
  CHECK(b.incident().refusal.actual == retries + 1U);
  CHECK(b.qp.endpoint.counters.retransmitted == 2U * retries);
}

TEST_CASE("progress renews both the timeout and the retries") {
  Bench b({}, with_retries(1), whole_window);
  b.post(write, 3 * 1024);
  b.run();
  CHECK(b.wait(timeout).size() == 3);
  b.now += timeout / 2;
  b.run({b.answer(100)});
  CHECK(b.wait(timeout - 1ns).empty());
  CHECK(b.wait(1ns) == Packets{{op::write_middle, 101}, {op::write_last, 102}});
}

TEST_CASE("new work does not put off the timeout of the old") {
  Bench b({}, default_attributes, whole_window);
  b.post(write);
  b.run();
  b.post(write);
  b.wait(timeout / 2);
  CHECK(b.wait(timeout / 2).size() == 2);
}

TEST_CASE("a timeout of 0 waits for ever, and an answered QP sets no timer") {
  qp::Attributes attributes = default_attributes;
  attributes.timeout = GENERATE(as<uint8_t>(), 0, 14);
  Bench b({}, attributes);
  b.post(write);
  b.run();
  if (attributes.timeout != 0) b.run({b.answer(100)});
  CHECK(b.wait(1h).empty());
  CHECK(b.host.engine.deadline() == never);
  CHECK(b.qp.state() == QpState::rts);
}

TEST_CASE("under go-back-n, a NAK acknowledges what is before it and resends the rest, once") {
  Bench b({}, default_attributes, going_back);
  b.host.memory.put(base, pattern(3000));
  b.post(write);
  b.post(send, 3000);
  b.run();
  CHECK(b.run({b.answer(102, syndrome::sequence_error)}) ==
        Packets{{op::send_middle, 102}, {op::send_last, 103}});
  CHECK(b.sent_payload() == b.host.memory.get(base + 1024, 3000 - 1024));
  CHECK(only(b.qp.send_cq).wr_id == 0);
  CHECK(b.run({b.answer(102, syndrome::sequence_error)}).empty());
  CHECK(b.wait(timeout - 1ns).empty());
}

TEST_CASE("an answer to an earlier try saves the resending") {
  Bench b;
  b.post(write, 3000);
  b.run();
  CHECK(b.run({b.answer(100, syndrome::sequence_error), b.answer(102)}).empty());
  CHECK(statuses(b.qp.send_cq) == Statuses{WcStatus::success});
}

TEST_CASE("an ACK for nothing outstanding changes nothing, and any credit count is an ACK") {
  Bench b;
  b.post(write);
  b.post(write);
  b.run();
  b.run({b.answer(102)});
  CHECK(b.reason() == "response_unexpected");
  CHECK(b.qp.send_cq.poll().empty());
  b.run({b.answer(100, 0x00)});
  CHECK(only(b.qp.send_cq).wr_id == 0);
  CHECK(b.run({b.answer(100, syndrome::access_error)}).empty());
  CHECK(b.reason() == "response_stale");
  CHECK(b.qp.state() == QpState::rts);
}

TEST_CASE("the requester's PSN wraps at 24 bits") {
  qp::Attributes attributes = default_attributes;
  attributes.sq_psn = Psn(mask24);
  Bench b({}, attributes);
  b.post(write, 2048);
  CHECK(b.run() == Packets{{op::write_first, mask24}, {op::write_last, 0}});
  b.run({b.answer(0)});
  CHECK(statuses(b.qp.send_cq) == Statuses{WcStatus::success});
  CHECK(b.qp.endpoint.next_psn() == Psn(1));
}

TEST_CASE("an ACK that passes a Read or an atomic shows that its response was lost") {
  const bool goes_back = GENERATE(false, true);
  Bench b({}, default_attributes, goes_back ? going_back : transport::Tuning{});
  const WrOpcode opcode = GENERATE(read, fetch_add);
  for (const WrOpcode each : {write, opcode, write}) b.post(each);
  const Packets all = b.run();
  CHECK(b.run({b.answer(102)}) == Packets(all.begin() + 1, all.end() - (goes_back ? 0 : 1)));
  CHECK(only(b.qp.send_cq).wr_id == 0);
}

TEST_CASE("under go-back-n, a Read resumes at its missing response, which rxe sends as MIDDLE") {
  Bench b({}, default_attributes, going_back);
  b.post(read, 3000);
  b.run();
  CHECK(b.run({b.response(op::read_first, 100, 1024), b.response(op::read_last, 102, 952)}) ==
        Packets{{op::read_request, 101}});
  CHECK(b.sent(0).address == 0x5000 + 1024);
  CHECK(b.sent(0).length == 3000 - 1024);
  b.run({b.response(GENERATE(op::read_first, op::read_middle), 101, 1024),
         b.response(op::read_last, 102, 952)});
  CHECK(statuses(b.qp.send_cq) == Statuses{WcStatus::success});
  CHECK(b.host.memory.get(base + 1024, 1024) == pattern(1024, 101));
  CHECK(b.host.memory.get(base + 2048, 952) == pattern(952, 102));
}

TEST_CASE("a response that does not fit its request fails it, and writes nothing") {
  Bench b;
  const auto [opcode, response] = GENERATE_REF(values<std::pair<WrOpcode, Crafted>>({
      {read, b.response(op::read_only, 100, 4)},
      {read, b.response(op::read_only, 100, 12)},
      {read, b.response(op::atomic_acknowledge, 100)},
      {fetch_add, b.response(op::read_only, 100, 8)},
      {write, b.response(op::read_only, 100, 8)},
      {read, b.response(op::read_first, 100, 8)},
      {read, b.response(op::read_middle, 100, 8)},
      {read, b.response(op::read_last, 100, 8)},
      {read, b.response(op::read_only, 100, 8, syndrome::access_error)},
      {fetch_add, b.response(op::atomic_acknowledge, 100, 0, rnr_nak)},
      {atomic_write, b.response(op::read_middle, 100)},
  }));
  b.post(opcode);
  b.run();
  b.run({response});
  CHECK(statuses(b.qp.send_cq) == Statuses{WcStatus::bad_response});
  CHECK(b.is_untouched());
}

TEST_CASE("of all ways to answer a Read in three packets, only FIRST, MIDDLE, LAST succeeds") {
  std::vector<uint8_t> opcodes;
  opcodes.push_back(GENERATE(op::read_first, op::read_middle, op::read_last, op::read_only));
  opcodes.push_back(GENERATE(op::read_first, op::read_middle, op::read_last, op::read_only));
  opcodes.push_back(GENERATE(op::read_first, op::read_middle, op::read_last, op::read_only));
  Bench b;
  b.post(read, 3072);
  b.run();
  b.run({b.response(opcodes[0], 100, 1024), b.response(opcodes[1], 101, 1024),
         b.response(opcodes[2], 102, 1024)});
  const bool right = opcodes == std::vector{op::read_first, op::read_middle, op::read_last};
  CHECK(statuses(b.qp.send_cq) == Statuses{right ? WcStatus::success : WcStatus::bad_response});
  CHECK(b.host.incidents.size() == (right ? 0 : 1));
}

TEST_CASE("a Read that resumes at its last packet takes ONLY, or rxe's LAST") {
  const uint8_t opcode = GENERATE(op::read_first, op::read_middle, op::read_last, op::read_only);
  Bench b;
  b.post(read, 2048);
  b.run();
  b.run({b.response(op::read_first, 100, 1024)});
  CHECK(b.wait(timeout) == Packets{{op::read_request, 101}});
  b.run({b.response(opcode, 101, 1024)});
  CHECK(only(b.qp.send_cq).status ==
        (wire::info(opcode).is_last() ? WcStatus::success : WcStatus::bad_response));
}

TEST_CASE("running out of retries tells of a response to nothing, unless progress followed it") {
  Bench b({}, with_retries(0));
  for (int i = 0; i < 3; ++i) b.post(write);
  b.run();
  b.run({b.answer(100)});
  const uint32_t stray = GENERATE(100U, 103U);
  b.run({b.answer(stray)});
  const bool progress = GENERATE(false, true);
  if (progress) b.run({b.answer(101)});
  b.wait(timeout);
  REQUIRE(b.reason() == "retry_exceeded");
  CHECK(b.incident().refusal.length == (progress ? 0 : Psn(stray).since(Psn(101))));
}

TEST_CASE("running out of retries tells of an ACK to another QP, if it can have been this one's") {
  Bench b({}, with_retries(0));
  const auto [psn, peer, is_early, is_told] = GENERATE(table<uint32_t, unsigned, bool, bool>({
      {100, 2, false, true},
      {101, 2, false, false},
      {100, 3, false, false},
      {100, 2, true, false},
  }));
  Crafted astray = b.answer(psn);
  astray.dest_qpn = peer_qpn;
  b.from = path_between(peer, 1);
  if (is_early) {
    b.run({astray});
    b.wait(timeout);
  }
  b.post(write);
  b.run();
  if (!is_early) b.run({astray});
  b.wait(timeout);
  REQUIRE(b.reason() == "retry_exceeded");
  CHECK(b.incident().dropped.value_or(DroppedAnswer{}).qpn == (is_told ? peer_qpn : Qpn{}));
}

TEST_CASE("a plain ACK to a Read is told even if a timeout came first") {
  Bench b({}, with_retries(1), {.recovery = transport::RecoveryMode::go_back_n});
  b.post(WrOpcode::read);
  b.run();
  b.wait(timeout);
  b.run({b.answer(100)});
  b.wait(timeout);
  REQUIRE(b.reason() == "retry_exceeded");
  CHECK(b.incident().refusal.field == std::string("a plain ACK, where a Read response was due"));
}

TEST_CASE("a fatal NAK completes the work before it, and gives its own work the status") {
  const auto [code, status] =
      GENERATE(std::pair{syndrome::invalid_request, WcStatus::remote_invalid_request},
               std::pair{syndrome::access_error, WcStatus::remote_access},
               std::pair{syndrome::operational_error, WcStatus::remote_operation},
               std::pair{uint8_t{0x7f}, WcStatus::bad_response});
  Bench b;
  for (const uint32_t flags : {send_flag::signaled, 0U, 0U}) b.post(write, 8, flags);
  b.run();
  CHECK(b.run({b.answer(101, code)}).empty());
  CHECK(statuses(b.qp.send_cq) == Statuses{WcStatus::success, status, WcStatus::flushed});
  CHECK(b.reason() == "remote_nak");
  CHECK(b.qp.send_cq.announcements == std::vector{true});
}

TEST_CASE("after an RNR NAK the requester waits, probes with one packet, then goes on") {
  Bench b({}, with_retries(0));
  b.post(send, 3000);
  b.run();
  // rxe follows its RNR NAK with a sequence NAK for the same PSN.
  CHECK(b.run({b.answer(100, rnr_nak), b.answer(100, syndrome::sequence_error)}).empty());
  CHECK(b.wait(rnr_wait - 1ns).empty());
  CHECK(b.wait(1ns) == Packets{{op::send_first, 100}});
  CHECK(b.sent(0).ack_request);
  CHECK(b.run({b.answer(100)}) == Packets{{op::send_middle, 101}, {op::send_last, 102}});
}

TEST_CASE("rnr_retry bounds the tries, except that 7 is endless") {
  const uint8_t allowed = GENERATE(as<uint8_t>(), 0, 3, 6, 7);
  Bench b({}, with_retries(0, allowed));
  b.post(send);
  unsigned tries = 0;
  for (; tries < 100 && !b.wait(rnr_wait).empty(); ++tries) b.run({b.answer(100, rnr_nak)});
  CHECK(tries == (allowed == 7 ? 100 : allowed + 1U));
  CHECK(statuses(b.qp.send_cq) == Statuses(allowed == 7 ? 0 : 1, WcStatus::rnr_retry_exceeded));
}

TEST_CASE("a Send from memory that has gone fails, and nothing behind it leaves") {
  Bench b;
  b.host.memory.unmap(base + 4096);
  b.post(write, 8, 0);
  b.host.post(b.qp, {send, {b.sge(2048, 3072)}});
  b.post(write);
  const Packets sent = b.run();
  CHECK(std::ranges::all_of(sent, [](const Seen& packet) { return packet.psn <= 101; }));
  CHECK(b.sent(sent.size() - 1).ack_request);
  b.run({b.answer(100)});
  CHECK(statuses(b.qp.send_cq) == Statuses{WcStatus::local_protection, WcStatus::flushed});
  CHECK(b.reason() == "memory_fault");
}

TEST_CASE("a Read into memory that has gone fails, though later work was acknowledged") {
  Bench b;
  b.post(read);
  b.post(write);
  b.run();
  SECTION("unmapped") { b.host.memory.unmap(base); }
  SECTION("deregistered") { b.host.keys.remove(b.region); }
  b.run({b.response(op::read_only, 100, 8), b.answer(101)});
  CHECK(statuses(b.qp.send_cq) == Statuses{WcStatus::local_protection, WcStatus::flushed});
}

TEST_CASE("a region that goes away before a retry fails its work") {
  Bench b;
  b.post(write);
  b.run();
  b.host.keys.remove(b.region);
  CHECK(b.wait(timeout).empty());
  CHECK(statuses(b.qp.send_cq) == Statuses{WcStatus::local_protection});
}

TEST_CASE("a fault of the device flushes the QP's work, and tells its owner") {
  Bench b;
  b.post(write);
  b.run();
  b.host.engine.fail(b.qp.endpoint, {{Reason::fault_injected}});
  CHECK(b.run().empty());
  CHECK(statuses(b.qp.send_cq) == Statuses{WcStatus::flushed});
  CHECK(b.qp.events == Events{AsyncEvent::qp_fatal});
}

// Its owner may free it at once, on another thread.
TEST_CASE("a QP that is failed and removed between two passes is not touched again") {
  Bench b;
  b.host.engine.fail(b.qp.endpoint, {{Reason::fault_injected}});
  b.host.engine.remove(b.qp.endpoint);
  REQUIRE(b.qp.send_cq.queue.post({}, false));  // A pass over the QP would announce it.
  b.pass();
  CHECK(b.qp.send_cq.announcements.empty());
}

}  // namespace
}  // namespace uroce::rig
