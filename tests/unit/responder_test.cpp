// The RC responder's checks and answers, one hand-made packet at a time.
#include "tests/unit/bench.hpp"

namespace uroce::rig {
namespace {

// The last request gets the NAK and changes nothing, and the QP fails.
void check_refused(Bench& b, const Crafted& request, uint8_t code, const std::string& reason) {
  const Buffer before = b.host.memory.bytes;
  const uint32_t msn = b.qp.endpoint.msn();
  CHECK(b.run({request}) == Packets{nak(code, request.psn.value(), msn)});
  CHECK(b.reason() == reason);
  CHECK(b.incident().fatal);
  CHECK(b.qp.state() == QpState::error);
  CHECK((b.host.memory.bytes == before));
}

void check_invalid(Bench& b, const Crafted& request, const std::string& reason) {
  check_refused(b, request, syndrome::invalid_request, reason);
}

TEST_CASE("a Write lands, and is acknowledged only when it asks") {
  Bench b;
  CHECK(b.run({b.request(op::write_only, 100)}) == Packets{ack(100, 1)});
  Crafted quiet = b.request(op::write_only, 101, 5);
  quiet.ack_request = false;
  quiet.address = base + region_bytes - 5;
  CHECK(b.run({quiet}).empty());
  CHECK(b.host.memory.get(base, 8) == pattern(8, 100));
  CHECK(b.host.memory.get(quiet.address, 5) == quiet.payload);
  CHECK(b.run({b.request(op::write_only, 102)}) == Packets{ack(102, 3)});
  CHECK(b.sent(0).dest_qpn == peer_qpn);
  CHECK(b.host.incidents.empty());
}

TEST_CASE("the MSN rises only at a message's last packet") {
  Bench b;
  Crafted first = b.request(op::write_first, 100, 1024);
  first.length = 2049;
  CHECK(b.run({first, b.request(op::write_middle, 101, 1024), b.request(op::write_last, 102, 1)}) ==
        Packets{ack(100, 0), ack(101, 0), ack(102, 1)});
  CHECK(b.host.memory.get(base + 1024, 1024) == pattern(1024, 101));
}

TEST_CASE("a gap gets one NAK, and another only after the missing packet has come") {
  Bench b;
  CHECK(b.run({b.request(op::write_only, 105)}) == Packets{nak(syndrome::sequence_error, 100)});
  CHECK(b.refusal() == "psn_ahead 100 105");
  CHECK(b.run({b.request(op::write_only, 106)}).empty());
  CHECK(b.is_untouched());
  CHECK(b.run({b.request(op::write_only, 100), b.request(op::write_only, 106)}) ==
        Packets{ack(100, 1), nak(syndrome::sequence_error, 101, 1)});
  CHECK(b.qp.state() == QpState::rts);
}

TEST_CASE("a duplicate Write or Send is acknowledged with the latest PSN, and not executed") {
  Bench b;
  const uint8_t opcode = GENERATE(op::write_only, op::send_only);
  for (uint64_t id = 0; id < 3; ++id) b.qp.receives.post(id, {b.sge(8)});
  b.run({b.request(opcode, 100), b.request(opcode, 101)});
  b.qp.receive_cq.poll();
  Crafted again = b.request(opcode, 100);
  again.ack_request = GENERATE(true, false);
  CHECK(b.run({again}) == Packets{ack(101, 2)});
  CHECK(b.reason() == "psn_duplicate");
  CHECK(b.host.memory.get(base, 8) == pattern(8, 101));
  CHECK(b.qp.receive_cq.poll().empty());
}

TEST_CASE("a Read takes a PSN for each response, and resumes as a new Read") {
  Bench b;
  b.host.memory.put(base, pattern(3000));
  Crafted read = b.request(op::read_request, 100, 3000);
  read.ack_request = false;
  CHECK(b.run({read}) == Packets{{op::read_first, 100, syndrome::ack, 1},
                                 {op::read_middle, 101},
                                 {op::read_last, 102, syndrome::ack, 1}});
  CHECK(b.sent_payload() == pattern(3000));
  CHECK(b.qp.endpoint.expected_psn() == Psn(103));

  Crafted rest = b.request(op::read_request, 101, 3000 - 1024);
  rest.address += 1024;
  CHECK(b.run({rest}) ==
        Packets{{op::read_first, 101, syndrome::ack, 1}, {op::read_last, 102, syndrome::ack, 1}});
  CHECK(b.sent_payload() == b.host.memory.get(rest.address, rest.length));

  rest.length = 3000;  // It would answer PSNs that the Read never had.
  CHECK(b.run({rest}).empty());
  CHECK(b.reason() == "psn_already_used");
}

TEST_CASE("a duplicate Read returns the current bytes with the current MSN") {
  Bench b;
  b.run({b.request(op::read_request, 100), b.request(op::write_only, 101)});
  CHECK(b.sent_payload() == Buffer(8));
  CHECK(b.run({b.request(op::read_request, 100)}) ==
        Packets{{op::read_only, 100, syndrome::ack, 2}});
  CHECK(b.sent_payload() == pattern(8, 101));
}

TEST_CASE("a Read and an atomic see a Write of the same burst") {
  Bench b;
  b.run({b.request(op::write_only, 100), b.request(op::read_request, 101),
         b.request(op::write_only, 102), b.request(op::fetch_add, 103)});
  CHECK(b.sent_payload() == pattern(8, 100));
  CHECK(b.sent(3).operand == load<uint64_t>(pattern(8, 102).data()));
}

TEST_CASE("a duplicate fetch-add returns the saved value and adds once") {
  Bench b;
  b.host.memory.put(base, bytes_of(uint64_t{37}));
  for (int tries = 0; tries < 2; ++tries) {
    CHECK(b.run({b.request(op::fetch_add, 100)}) ==
          Packets{{op::atomic_acknowledge, 100, syndrome::ack, 1}});
    CHECK(b.sent(0).operand == 37);
    CHECK(b.host.memory.word(base) == 42);
  }
}

TEST_CASE("a duplicate older than max_dest_rd_atomic, or of another kind, gets nothing") {
  Bench b;
  for (uint32_t psn = 100; psn < 105; ++psn) b.run({b.request(op::fetch_add, psn)});
  CHECK(b.run({b.request(op::fetch_add, 100), b.request(op::read_request, 101)}).empty());
  CHECK(b.reason() == "psn_already_used");
  CHECK(b.run({b.request(op::fetch_add, 101)}).size() == 1);
  CHECK(b.host.memory.word(base) == 25);
}

TEST_CASE("compare-and-swap swaps only on a match, and Atomic Write stores its word") {
  Bench b;
  Crafted swap = b.request(op::compare_swap, 100);
  swap.compare = 1;
  b.run({swap});
  CHECK(b.host.memory.word(base) == 0);
  b.run({b.request(op::compare_swap, 101)});
  CHECK(b.sent(0).operand == 0);
  CHECK(b.host.memory.word(base) == 5);
  CHECK(b.run({b.request(op::atomic_write, 102)}) ==
        Packets{{op::read_only, 102, syndrome::ack, 3}});
  CHECK(b.sent(0).payload.empty());
  CHECK(b.host.memory.get(base, 8) == pattern(8, 102));
}

TEST_CASE("the responder's PSN wraps at 24 bits") {
  qp::Attributes attributes = default_attributes;
  attributes.rq_psn = Psn(mask24);
  Bench b({}, attributes);
  const Packets responses{{op::read_first, mask24, syndrome::ack, 1},
                          {op::read_last, 0, syndrome::ack, 1}};
  CHECK(b.run({b.request(op::read_request, mask24, 2048)}) == responses);
  CHECK(b.run({b.request(op::read_request, mask24, 2048)}) == responses);
  CHECK(b.run({b.request(op::write_only, 1)}) == Packets{ack(1, 2)});
}

TEST_CASE("a Write or Read of no bytes ignores its key") {
  Bench b;
  Crafted write = b.request(op::write_only, 100, 0);
  Crafted read = b.request(op::read_request, 101, 0);
  write.rkey = read.rkey = Rkey{1};
  CHECK(b.run({write, read}) == Packets{ack(100, 1), {op::read_only, 101, syndrome::ack, 2}});
}

TEST_CASE("a request that its key does not allow gets NAK access error") {
  Bench b;
  const uint8_t opcode =
      GENERATE(op::write_only, op::read_request, op::fetch_add, op::compare_swap, op::atomic_write);
  Crafted request = b.request(opcode, 100);
  request.ack_request = false;
  std::string reason = "out_of_bounds";
  SECTION("before the region") { request.address = base - 8; }
  SECTION("after the region") { request.address = base + region_bytes; }
  SECTION("across its end") { b.region.length = 7; }
  SECTION("around the end of the address space") { request.address = ~uint64_t{7}; }
  SECTION("an unknown key") {
    request.rkey = Rkey{raw(request.rkey) + 1};
    reason = "rkey_unknown";
  }
  SECTION("another protection domain") {
    b.region.pd = Pd{9};
    reason = "pd_mismatch";
  }
  SECTION("a region without the right") {
    b.region.access &= ~transport::right_for(wire::info(opcode).operation);
    reason = "mr_access_denied";
  }
  check_refused(b, request, syndrome::access_error, reason);
  CHECK(b.qp.events == Events{AsyncEvent::qp_access_error});
}

TEST_CASE("nothing lands of a long Write whose end is out of bounds") {
  Bench b;
  Crafted first = b.request(op::write_first, 100, 1024);
  first.length = region_bytes + 1;
  check_refused(b, first, syndrome::access_error, "out_of_bounds");
}

TEST_CASE("a key that goes away in mid-Write stops the rest") {
  Bench b;
  Crafted first = b.request(op::write_first, 100, 1024);
  first.length = 1032;
  b.run({first});
  b.host.keys.remove(b.region);
  check_refused(b, b.request(op::write_last, 101), syndrome::access_error, "rkey_unknown");
}

TEST_CASE("an operation that the QP does not allow gets NAK invalid request") {
  const auto [opcode, right] = GENERATE(std::pair{op::write_only, rights::remote_write},
                                        std::pair{op::atomic_write, rights::remote_write},
                                        std::pair{op::read_request, rights::remote_read},
                                        std::pair{op::fetch_add, rights::remote_atomic});
  qp::Attributes attributes = default_attributes;
  attributes.access &= ~right;
  Bench b({}, attributes);
  check_invalid(b, b.request(opcode, 100), "qp_access_denied");
  CHECK(b.qp.events == Events{AsyncEvent::qp_request_error});
}

TEST_CASE("a QP of depth 0 refuses Reads and atomics") {
  qp::Attributes attributes = default_attributes;
  attributes.max_dest_rd_atomic = 0;
  Bench b({}, attributes);
  check_invalid(b, b.request(GENERATE(op::read_request, op::fetch_add), 100),
                "rd_atomic_depth_zero");
}

TEST_CASE("a malformed request gets NAK invalid request, with a reason of its own") {
  struct Row {
    uint8_t opcode;
    uint32_t payload;
    uint32_t length;
    const char* reason;
  };
  const Row row = GENERATE(values<Row>({
      {op::write_only, 8, 16, "length_mismatch"},
      {op::write_only, 16, 8, "length_mismatch"},
      {op::write_first, 1024, 1024, "length_mismatch"},
      {op::read_request, 4, 8, "length_mismatch"},
      {op::fetch_add, 8, 0, "length_mismatch"},
      {op::atomic_write, 4, 8, "length_mismatch"},
      {op::atomic_write, 8, 16, "length_mismatch"},
      {op::write_only, 1028, 1028, "mtu_mismatch"},
      {op::write_first, 512, 4096, "mtu_mismatch"},
      {op::send_first, 512, 0, "mtu_mismatch"},
      {op::write_first, 1024, limits::message_bytes + 1, "message_too_long"},
      {op::read_request, 0, limits::message_bytes + 1, "message_too_long"},
      {op::write_middle, 1024, 0, "opcode_sequence"},
      {op::send_last, 8, 0, "opcode_sequence"},
      {0x15, 8, 0, "opcode_unsupported"},
      {0x18, 8, 0, "opcode_unsupported"},
      {0x1f, 8, 0, "opcode_unsupported"},
  }));
  INFO(wire::opcode_name(row.opcode) << " of " << row.payload);
  Bench b;
  b.qp.receives.post(0, {b.sge(4096)});
  Crafted request = b.request(row.opcode, 100, row.length > 4096 ? 0 : row.length);
  request.length = row.length;
  request.payload = pattern(row.payload);
  check_invalid(b, request, row.reason);
}

TEST_CASE("an open message must be continued as it began") {
  Bench b;
  b.qp.receives.post(0, {b.sge(4096)});
  Crafted first = b.request(op::write_first, 100, 1024);
  first.length = 1032;
  b.run({first});
  SECTION("not by a new one") {
    check_invalid(b, b.request(GENERATE(op::write_only, op::read_request), 101), "opcode_sequence");
  }
  SECTION("not as a Send") { check_invalid(b, b.request(op::send_last, 101), "opcode_sequence"); }
  SECTION("not to another length") {
    check_invalid(b, b.request(op::write_last, 101, GENERATE(0, 4, 12)), "length_mismatch");
  }
}

TEST_CASE("a misaligned atomic gets NAK invalid request") {
  Bench b;
  Crafted request = b.request(GENERATE(op::fetch_add, op::compare_swap, op::atomic_write), 100);
  request.address += 4;
  check_invalid(b, request, "atomic_misaligned");
}

TEST_CASE("a payload that is not padded to four bytes is refused") {
  Bench b;
  const Buffer frame = make_frame(b.from, b.request(op::write_only, 100, 5), pattern(5));
  wire::Packet packet = parse_sound(frame);
  packet.pad = 0;
  b.host.engine.receive(packet, wire::Reach::wire);
  CHECK(b.run() == Packets{nak(syndrome::invalid_request, 100)});
  CHECK(b.refusal() == "padding_invalid 3 0");
}

TEST_CASE("a failed QP flushes its receives, stays silent, and points to the first cause") {
  Bench b;
  b.qp.receives.post(0, {b.sge(8)});
  b.run({b.request(op::write_middle, 100, 1024)});
  CHECK(statuses(b.qp.receive_cq) == Statuses{WcStatus::flushed});
  CHECK(b.run({b.request(op::write_only, 100)}).empty());
  CHECK(b.reason() == "qp_in_error");
  CHECK(b.incident().cause.value_or(Cause{}).refusal.reason == Reason::opcode_sequence);

  b.qp.receives.post(1, {b.sge(8)});
  b.wait(1ms);
  CHECK(only(b.qp.receive_cq).wr_id == 1);
}

TEST_CASE("a packet that is not for the QP is dropped by name, and leaves it as it was") {
  Bench b;
  Crafted request = b.request(op::write_only, 100);
  std::string reason;
  SECTION("another QPN") { request.dest_qpn = Qpn{0x999}, reason = "unknown_qpn"; }
  SECTION("another sender") { b.from = path_between(3, 1), reason = "wrong_peer"; }
  SECTION("another service") { request.opcode |= op::uc, reason = "transport_mismatch"; }
  SECTION("a CNP") { request.opcode = op::cnp, reason = "cnp_received"; }
  SECTION("a response") { request = b.answer(100), reason = "response_unexpected"; }
  SECTION("a QP before RTR") { request.dest_qpn = b.host.add_qp().qpn(), reason = "qp_not_ready"; }
  CHECK(b.run({request}).empty());
  CHECK(b.reason() == reason);
  CHECK(b.is_untouched());
  b.from = path_between(2, 1);
  CHECK(b.run({b.request(op::write_only, 100)}) == Packets{ack(100, 1)});
}

TEST_CASE("with no receive posted, a request gets an RNR NAK and later ones get nothing") {
  Bench b;
  const uint8_t opcode = GENERATE(op::send_only, op::write_only_immediate);
  CHECK(b.run({b.request(opcode, 100), b.request(opcode, 101)}) ==
        Packets{nak(syndrome::rnr | 12, 100)});
  CHECK(b.is_untouched());
  b.qp.receives.post(7, {b.sge(8)});
  CHECK(b.run({b.request(opcode, 100)}) == Packets{ack(100, 1)});
  CHECK(only(b.qp.receive_cq).wr_id == 7);
}

TEST_CASE("a receive that cannot take the Send completes with the error, and the rest flush") {
  Bench b;
  const auto check = [&](const std::vector<Sge>& sges, uint8_t code, const char* reason,
                         WcStatus status) {
    b.qp.receives.post(0, sges);
    b.qp.receives.post(1, {b.sge(8)});
    check_refused(b, b.request(op::send_only, 100), code, reason);
    CHECK(statuses(b.qp.receive_cq) == Statuses{status, WcStatus::flushed});
  };
  const auto check_unusable = [&](const std::vector<Sge>& sges) {
    check(sges, syndrome::operational_error, "receive_invalid", WcStatus::local_protection);
  };
  SECTION("too small") {
    check({b.sge(7)}, syndrome::invalid_request, "receive_too_small", WcStatus::local_length);
  }
  SECTION("a bad lkey") { check_unusable({{base, 8, Rkey{1}}}); }
  SECTION("too many SGEs") { check_unusable(std::vector<Sge>(max_sges + 1, b.sge(8))); }
  SECTION("no local write access") {
    b.region.access = rights::remote_read;
    check_unusable({b.sge(8)});
  }
}

TEST_CASE("a Send with invalidate ends a key, unless that key cannot be invalidated") {
  Bench b;
  mr::Region& other = b.host.add_region(base, 64);
  other.invalidatable = GENERATE(true, false);
  b.qp.receives.post(0, {b.sge(8)});
  Crafted send = b.request(op::send_only_invalidate, 100, 0);
  send.immediate = raw(other.key);
  if (!other.invalidatable) return check_invalid(b, send, "invalidate_refused");
  b.run({send});
  const Completion completion = only(b.qp.receive_cq);
  CHECK(completion.flags == wc_flag::invalidated);
  CHECK(completion.immediate == raw(other.key));
  Crafted write = b.request(op::write_only, 101);
  write.rkey = other.key;
  check_refused(b, write, syndrome::access_error, "rkey_invalidated");
}

}  // namespace
}  // namespace uroce::rig
