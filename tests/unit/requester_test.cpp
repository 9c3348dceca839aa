// What the requester sends, what it refuses to send, and how it paces itself.
#include "tests/unit/bench.hpp"

namespace uroce::rig {
namespace {

using enum WrOpcode;

TEST_CASE("Send, Write and Read move the right bytes at lengths around every MTU") {
  const uint32_t mtu = GENERATE(256, 512, 1024, 2048, 4096);
  const auto [type, opcode] = GENERATE(std::pair{QpType::rc, send}, std::pair{QpType::rc, write},
                                       std::pair{QpType::rc, read}, std::pair{QpType::uc, send},
                                       std::pair{QpType::uc, write});
  Pair p(type, with_mtu(mtu), mtu == 512);
  FakeMemory& from = opcode == read ? p.b.memory : p.a.memory;
  FakeMemory& to = opcode == read ? p.a.memory : p.b.memory;
  for (const uint32_t length : {0U, 1U, 3U, mtu - 1, mtu, mtu + 1, 2 * mtu, 3 * mtu + 2, 400000U}) {
    INFO("MTU " << mtu << ", opcode " << static_cast<int>(opcode) << ", length " << length);
    from.put(base, pattern(length + 8, length));
    Buffer expected = to.get(base, length + 8);
    std::ranges::copy(pattern(length, length), expected.begin());
    if (opcode == send) p.b_qp.receives.post(0, {{base, region_bytes, p.b_key}});
    p.a.post(p.a_qp, {opcode, {{base, length, p.a_key}}, base, p.b_key});
    p.run();
    const Completion completion = only(p.a_qp.send_cq);
    CHECK(completion.status == WcStatus::success);
    CHECK(completion.length == length);
    CHECK((to.get(base, length + 8) == expected));
    if (opcode == send) CHECK(only(p.b_qp.receive_cq).length == length);
  }
  CHECK(p.a.incidents.size() + p.b.incidents.size() == 0);
}

TEST_CASE("a message of 2 GiB arrives whole") {
  const WrOpcode opcode = GENERATE(send, write, read);
  constexpr uint32_t length = limits::message_bytes;
  Pair p(QpType::rc, with_mtu(4096));
  EndlessMemory memory;
  const Rkey a_key = p.a.add_region(base, length, all_rights, &memory).key;
  const Rkey b_key = p.b.add_region(base, length, all_rights, &memory).key;
  p.b_qp.receives.post(0, {{base, length, b_key}});
  p.a.post(p.a_qp, {opcode, {{base, length, a_key}}, base, b_key});
  p.run();
  CHECK(statuses(p.a_qp.send_cq) == Statuses{WcStatus::success});
  CHECK(memory.written_right == length);
  CHECK(memory.written_wrong == 0);
}

TEST_CASE("each operation completes under its own opcode, with its effect") {
  Pair p;
  const std::vector<Sge> word{{base, 8, p.a_key}};
  const auto finish = [&](const Wr& wr, WcOpcode opcode) {
    const uint64_t id = p.a.post(p.a_qp, wr);
    p.run();
    const Completion completion = only(p.a_qp.send_cq);
    CHECK(completion.status == WcStatus::success);
    CHECK(completion.opcode == opcode);
    CHECK(completion.wr_id == id);
  };
  const Buffer nine{9, 0, 0, 0, 0, 0, 0, 0};
  finish({.opcode = atomic_write, .address = base, .rkey = p.b_key, .bytes = nine},
         WcOpcode::atomic_write);
  finish({fetch_add, word, base, p.b_key, send_flag::signaled, 0, 3}, WcOpcode::fetch_add);
  CHECK(p.a.memory.word(base) == 9);
  finish({compare_swap, word, base, p.b_key, send_flag::signaled, 0, 12, 77},
         WcOpcode::compare_swap);
  CHECK(p.a.memory.word(base) == 12);
  CHECK(p.b.memory.word(base) == 77);
  finish({read, word, base, p.b_key}, WcOpcode::read);

  p.b_qp.receives.post(0, {});
  finish({write_immediate, word, base + 8, p.b_key, send_flag::signaled, 0x01020304},
         WcOpcode::write);
  const Completion received = only(p.b_qp.receive_cq);
  CHECK(received.opcode == WcOpcode::receive_write_immediate);
  CHECK(received.immediate == 0x01020304);
  CHECK(received.length == 8);
  CHECK(p.b.memory.word(base + 8) == 77);

  const mr::MemoryWindow& window = p.a.add_window(mr::MemoryWindow::Type::two);
  const Wr bind{.opcode = bind_window,
                .bind = {base, 8, p.a_key, window.key, window.key, rights::remote_read}};
  finish(bind, WcOpcode::bind_window);
  CHECK(window.region != nullptr);
  finish({.opcode = local_invalidate, .immediate = raw(window.key)}, WcOpcode::local_invalidate);
  CHECK(window.region == nullptr);

  finish(bind, WcOpcode::bind_window);
  p.a_qp.receives.post(0, {});
  p.b.post(p.b_qp, {.opcode = send_invalidate, .immediate = raw(window.key)});
  p.run();
  CHECK(only(p.a_qp.receive_cq).immediate == raw(window.key));
  CHECK(window.region == nullptr);
}

TEST_CASE("SGEs are gathered and scattered across packet edges") {
  Pair p;
  p.a.memory.put(base, pattern(8192));
  p.b_qp.receives.post(0, {{base + 5000, 1, p.b_key}, {0, 0, Rkey{1}}, {base, 4000, p.b_key}});
  p.a.post(p.a_qp, {send, {{base + 4000, 1500, p.a_key}, {0, 0, Rkey{1}}, {base, 700, p.a_key}}});
  p.run();
  CHECK(only(p.b_qp.receive_cq).length == 2200);
  CHECK(p.b.memory.get(base + 5000, 1) == p.a.memory.get(base + 4000, 1));
  CHECK(p.b.memory.get(base, 1499) == p.a.memory.get(base + 4001, 1499));
  CHECK(p.b.memory.get(base + 1499, 700) == p.a.memory.get(base, 700));
}

TEST_CASE("a message's last packet alone has its immediate, solicited bit and AckReq") {
  Bench b;
  b.host.post(b.qp, {send_immediate, {b.sge(2049)}, 0, {}, send_flag::solicited, 0x04030201});
  CHECK(b.run() ==
        Packets{{op::send_first, 100}, {op::send_middle, 101}, {op::send_last_immediate, 102}});
  CHECK(b.sent(2).immediate == 0x01020304);
  CHECK(b.sent(2).pad == 3);
  for (size_t i = 0; i < 3; ++i) {
    CHECK(b.sent(i).solicited == (i == 2));
    CHECK(b.sent(i).ack_request == (i == 2));
  }
}

TEST_CASE("inline bytes need no key, and are sent again as they were when posted") {
  Bench b({}, with_mtu(256), whole_window);
  b.host.post(b.qp, {.flags = send_flag::inlined, .bytes = pattern(300)});
  CHECK(b.run().size() == 2);
  CHECK(b.sent_payload() == pattern(300));
  std::ranges::fill(b.qp.send_ring.slot(0), 0xff);
  b.wait(1s);
  CHECK(b.sent_payload() == pattern(300));
}

TEST_CASE("only signalled work completes, unless the QP signals all") {
  const bool signal_all = GENERATE(false, true);
  Bench b({.signal_all = signal_all});
  for (const uint32_t flags : {0U, send_flag::signaled, 0U}) b.post(write, 8, flags);
  b.run();
  CHECK(b.qp.send_cq.poll().empty());
  b.run({b.answer(102)});
  const auto completions = b.qp.send_cq.poll();
  REQUIRE(completions.size() == (signal_all ? 3 : 1));
  CHECK(completions[0].wr_id == (signal_all ? 0 : 1));
  CHECK(b.qp.send_ring.used() == 0);
}

TEST_CASE("fenced work waits for earlier Reads, and a bind for all earlier work") {
  Bench b;
  const mr::MemoryWindow& window = b.host.add_window(mr::MemoryWindow::Type::one);
  b.post(read);
  b.post(write);
  b.post(write, 8, send_flag::fence);
  b.host.post(b.qp, {.opcode = bind_window, .bind = {base, 8, b.region.key, window.key}});
  CHECK(b.run() == Packets{{op::read_request, 100}, {op::write_only, 101}});
  CHECK(b.run({b.response(op::read_only, 100, 8)}) == Packets{{op::write_only, 102}});
  CHECK(window.region == nullptr);
  b.run({b.answer(102)});
  CHECK(window.region == &b.region);
}

TEST_CASE("no more than max_rd_atomic Reads and atomics are outstanding") {
  Bench b;
  for (int i = 0; i < 3; ++i) b.post(read), b.post(fetch_add);
  CHECK(b.run().size() == 4);
  CHECK(b.run({b.response(op::read_only, 100, 8)}) == Packets{{op::read_request, 104}});
}

TEST_CASE("a QP keeps one window unacknowledged, and asks for an ACK at least twice in it") {
  Bench b;
  b.post(write, region_bytes);
  REQUIRE(b.run().size() == limits::qp_window);
  size_t asked = 0;
  for (size_t i = 0; i < limits::qp_window; ++i) asked += b.sent(i).ack_request;
  CHECK(asked >= 2);
  CHECK(b.sent(limits::qp_window - 1).ack_request);
  CHECK(b.run({b.answer(109)}).size() == 10);
}

TEST_CASE("a long Read is asked for in pieces that fit the window") {
  Bench b;
  b.post(read, region_bytes);
  CHECK(b.run() == Packets{{op::read_request, 100}, {op::read_request, 164}});
  CHECK(b.sent(1).address == 0x5000 + 64 * 1024);
  CHECK(b.sent(1).length == 64 * 1024);
  for (uint32_t psn = 100; psn < 163; ++psn) {
    REQUIRE(b.run({b.response(op::read_response(psn == 100, false), psn, 1024)}).empty());
  }
  CHECK(b.run({b.response(op::read_last, 163, 1024)}) == Packets{{op::read_request, 228}});
}

TEST_CASE("QPs to one peer share a window, which one that stops gives back") {
  qp::Attributes patient = default_attributes;
  patient.timeout = 0;
  Bench b({}, patient);
  Qp& second = b.add_qp({}, patient);
  const Wr wr{write, {b.sge(region_bytes)}};
  b.host.post(b.qp, wr);
  b.run();
  b.host.post(second, wr);
  constexpr uint32_t left = limits::peer_window - limits::qp_window;
  CHECK(b.run().size() == left);
  SECTION("another peer has its own") {
    b.host.post(b.add_qp({}, patient, 3), wr);
    CHECK(b.run().size() == limits::qp_window);
    return;
  }
  SECTION("by an ACK") { b.run({b.answer(100 + limits::qp_window - 1)}); }
  SECTION("by failing") {
    b.host.move(b.qp, QpState::error);
    b.run();
  }
  SECTION("by being destroyed") {
    b.host.engine.remove(b.qp.endpoint);
    b.run();
  }
  SECTION("by moving to another peer") {
    b.host.move(b.qp, QpState::sqd);
    b.host.move(b.qp, QpState::sqd, qp::attr::address, {}, path_between(1, 3));
    b.run();
  }
  SECTION("by getting no answer for long") { b.wait(100ms); }
  CHECK(second.endpoint.counters.tx_packets > left);
}

TEST_CASE("with no room to send, a requester waits and loses nothing") {
  Bench b;
  b.host.room = 0;
  b.post(write, 2049);
  CHECK(b.pass().empty());
  b.host.room = 1;
  CHECK(b.run() == Packets{{op::write_first, 100}, {op::write_middle, 101}, {op::write_last, 102}});
}

TEST_CASE("bad work fails after the work before it, sends nothing, and flushes the rest") {
  Bench b;
  const Sge huge{base, 1U << 31, b.region.key};
  const auto [wr, status] = GENERATE_REF(values<std::pair<Wr, WcStatus>>({
      {{send, {{base, 8, Rkey{1}}}}, WcStatus::local_protection},
      {{send, {b.sge(8), b.sge(8, region_bytes - 4)}}, WcStatus::local_protection},
      {{fetch_add, {b.sge(4)}}, WcStatus::local_length},
      {{send, {huge, b.sge(1)}}, WcStatus::local_length},
      {{send, std::vector<Sge>(max_sges + 1, b.sge(1))}, WcStatus::local_qp_operation},
      {{WrOpcode{99}}, WcStatus::local_qp_operation},
      {{local_invalidate}, WcStatus::local_qp_operation},
      {{bind_window}, WcStatus::window_bind},
  }));
  b.post(write);
  b.host.post(b.qp, wr);
  b.post(write, 8, 0);
  CHECK(b.run() == Packets{{op::write_only, 100}});
  CHECK(b.qp.send_cq.poll().empty());
  CHECK(b.run({b.answer(100)}).empty());
  CHECK(statuses(b.qp.send_cq) == Statuses{WcStatus::success, status, WcStatus::flushed});
  CHECK(b.qp.state() == QpState::error);
}

TEST_CASE("a Read or an atomic with a bad SGE is sent, and fails when its response comes") {
  Bench b;
  const Rkey read_only = b.host.add_region(base, 64, rights::remote_read).key;
  const bool reads = GENERATE(true, false);
  b.host.post(b.qp, {reads ? read : fetch_add, {{base, 8, GENERATE_COPY(Rkey{1}, read_only)}}});
  b.post(read);
  CHECK(b.run().size() == 2);
  CHECK(b.qp.send_cq.poll().empty());
  b.run({reads ? b.response(op::read_only, 100, 8) : b.response(op::atomic_acknowledge, 100),
         b.response(op::read_only, 101, 8)});
  CHECK(statuses(b.qp.send_cq) == Statuses{WcStatus::local_protection, WcStatus::flushed});
  CHECK(b.reason() == "lkey_invalid");
  CHECK(b.is_untouched());
}

TEST_CASE("depths of 3 let four Reads out, and four in") {
  qp::Attributes attributes = default_attributes;
  attributes.max_rd_atomic = attributes.max_dest_rd_atomic = 3;
  Bench b({}, attributes);
  for (int i = 0; i < 5; ++i) b.post(read);
  CHECK(b.run().size() == 4);
  b.host.room = 0;
  for (uint32_t psn = 100; psn < 104; ++psn) b.pass({b.request(op::read_request, psn)});
  b.host.room = Host::unlimited;
  CHECK(b.run().back() == Seen{op::read_only, 103, syndrome::ack, 4});
}

TEST_CASE("a QP with max_rd_atomic 0 refuses to Read") {
  qp::Attributes attributes = default_attributes;
  attributes.max_rd_atomic = 0;
  Bench b({}, attributes);
  b.post(read);
  CHECK(b.run().empty());
  CHECK(statuses(b.qp.send_cq) == Statuses{WcStatus::local_qp_operation});
}

TEST_CASE("UD sends by address handle, and a Q_Key with its top bit set means the QP's own") {
  Bench b({.type = QpType::ud});
  b.host.addresses[3] = {default_pd, wire::Route(path_between(1, 7))};
  for (const uint32_t qkey : {5U, 0x80000005U}) {
    b.host.post(b.qp, {.sges = {b.sge(4096)}, .datagram = {0x44, qkey, 0, 3}});
  }
  CHECK(b.run() == Packets{{op::ud | op::send_only, 100}, {op::ud | op::send_only, 101}});
  CHECK(b.sent(0).destination == ip_of(7));
  CHECK(b.sent(0).dest_qpn == Qpn{0x44});
  CHECK(b.sent(0).source_qpn == b.qp.qpn());
  CHECK(b.sent(0).qkey == 5);
  CHECK(b.sent(1).qkey == default_qkey);
  CHECK(statuses(b.qp.send_cq) == Statuses(2, WcStatus::success));
}

TEST_CASE("a UD send error stops only the send queue, until the QP returns to RTS") {
  Bench b({.type = QpType::ud});
  b.host.addresses[3] = {default_pd, wire::Route(path_between(1, 2))};
  b.host.addresses[4] = {Pd{9}, wire::Route(path_between(1, 2))};
  const Wr good{.datagram = {.address_handle = 3}};
  const auto [wr, status] = GENERATE_REF(values<std::pair<Wr, WcStatus>>({
      {{.sges = {b.sge(4097)}, .datagram = good.datagram}, WcStatus::local_length},
      {{.opcode = write, .datagram = good.datagram}, WcStatus::local_qp_operation},
      {{.datagram = {.address_handle = 4}}, WcStatus::local_qp_operation},
      {{.datagram = {.address_handle = 5}}, WcStatus::local_qp_operation},
  }));
  b.host.post(b.qp, wr);
  b.host.post(b.qp, good);
  b.qp.receives.post(0, {b.sge(48)});
  CHECK(b.run().empty());
  CHECK(b.qp.state() == QpState::sqe);
  CHECK(statuses(b.qp.send_cq) == Statuses{status, WcStatus::flushed});
  b.run({b.request(op::ud | op::send_only, 1)});
  CHECK(statuses(b.qp.receive_cq) == Statuses{WcStatus::success});

  b.host.move(b.qp, QpState::rts);
  b.host.post(b.qp, good);
  CHECK(b.run().size() == 1);
  CHECK(statuses(b.qp.send_cq) == Statuses{WcStatus::success});
}

TEST_CASE("SQD finishes what has begun, says when it has, and holds the rest until RTS") {
  Bench b;
  b.post(write);
  b.run();
  b.host.move(b.qp, QpState::sqd, qp::attr::notify_drained, {.notify_drained = true});
  b.post(write);
  CHECK(b.wait(1s) == Packets{{op::write_only, 100}});
  CHECK(b.qp.endpoint.is_draining());
  CHECK(b.qp.events.empty());
  CHECK(b.run({b.answer(100)}).empty());
  CHECK(b.qp.events == Events{AsyncEvent::sq_drained});
  b.host.move(b.qp, QpState::rts);
  CHECK(b.run() == Packets{{op::write_only, 101}});
}

TEST_CASE("a wish for the drained event ends with its SQD") {
  Bench b;
  b.post(write);
  b.run();
  b.host.move(b.qp, QpState::sqd, qp::attr::notify_drained, {.notify_drained = true});
  b.host.move(b.qp, QpState::rts);
  b.run({b.answer(100)});
  b.host.move(b.qp, QpState::sqd);
  CHECK(b.qp.events.empty());
}

TEST_CASE("ERR flushes all work, even what comes later, and RESET drops it in silence") {
  Bench b;
  b.post(write, 8, 0);
  b.run();
  b.post(write, 8, 0);
  b.qp.receives.post(0, {});
  SECTION("ERR") {
    b.host.move(b.qp, QpState::error);
    CHECK(statuses(b.qp.send_cq) == Statuses(2, WcStatus::flushed));
    CHECK(statuses(b.qp.receive_cq) == Statuses{WcStatus::flushed});
    b.post(write);
    CHECK(b.wait(1s).empty());
    CHECK(only(b.qp.send_cq).wr_id == 2);
  }
  b.host.move(b.qp, QpState::reset);
  b.host.bring_up(b.qp, default_attributes, path_between(1, 2));
  CHECK(b.wait(1s).empty());
  CHECK(b.qp.receives.ring.used() == 0);
  const uint64_t id = b.post(send);
  CHECK(b.run() == Packets{{op::send_only, 100}});
  b.run({b.answer(100)});
  CHECK(only(b.qp.send_cq).wr_id == id);
  CHECK(b.qp.receive_cq.poll().empty());
}

TEST_CASE("a program that scribbles on its rings harms only its own QP") {
  Bench b;
  Qp& other = b.add_qp();
  const uint64_t seed = GENERATE(range(1, 20));
  b.post(write);
  b.run();
  for (ClientRing* ring : {&b.qp.send_ring, &b.qp.receives.ring, &b.qp.send_cq.ring}) {
    const Buffer noise = pattern(sizeof(RingHeader), seed);
    std::memcpy(static_cast<void*>(&ring->header()), noise.data(), noise.size());
    for (uint32_t i = 0; i < 64; ++i) {
      std::ranges::copy(pattern(ring->slot(i).size(), seed + i), ring->slot(i).begin());
    }
  }
  b.host.engine.doorbell(b.qp.endpoint);
  b.run({b.answer(100), b.request(op::send_only, 100)});
  CHECK(b.qp.state() == QpState::error);
  CHECK(b.is_untouched());
  b.host.post(other, {write, {b.sge(8)}});
  CHECK(b.run() == Packets{{op::write_only, 100}});
}

TEST_CASE("a QP that streams delays its CQ's event, but not its completions, and never for long") {
  Bench b({}, with_mtu(4096));
  b.post(WrOpcode::write);
  for (int i = 0; i < 3; ++i) b.post(WrOpcode::write, 64 * 4096);
  b.pass();
  b.pass({b.answer(100)});
  CHECK(statuses(b.qp.send_cq) == Statuses{WcStatus::success});
  REQUIRE(b.qp.send_cq.announcements.empty());

  SECTION("until the stream ends") { b.run(); }
  SECTION("until its time is up") {
    b.now += std::chrono::microseconds(300);
    CHECK(b.pass({b.answer(100 + 64)}).size() == 64);
  }
  SECTION("until the QP is destroyed") { b.host.engine.remove(b.qp.endpoint); }
  CHECK(b.qp.send_cq.announcements.size() == 1);
}

TEST_CASE("a Flush leaves with both ICRCs before all else, however little room the port has") {
  Bench b;
  b.host.room = GENERATE(size_t{1}, size_t{2}, Host::unlimited);
  const Wr request{.opcode = flush, .feth = {wire::Feth::visibility, wire::Feth::whole_region}};
  b.host.post(b.qp, request);
  Packets expected(2, {op::flush, 100});
  if (GENERATE(false, true)) {
    b.post(write);
    expected.push_back({op::write_only, 101});
  }
  REQUIRE(b.run() == expected);
  CHECK(!wire::is_rxe_flush(b.sent(0).ip));
  CHECK(wire::is_rxe_flush(b.sent(1).ip));

  // The answer has MigReq, so the peer is no rxe.
  b.run({b.response(op::read_only, 100)});
  b.host.post(b.qp, request);
  REQUIRE(b.run().size() == 1);
  CHECK(!wire::is_rxe_flush(b.sent(0).ip));
}

TEST_CASE("the copy of a Flush that waits for room does not leave behind a work that failed") {
  Bench b;
  b.post(write);
  REQUIRE(b.run().size() == 1);
  b.host.room = 2;
  b.host.memory.unmap(base + 4096);
  b.host.post(b.qp, {write, {b.sge(8, 4096)}});
  b.host.post(b.qp, {.opcode = flush, .feth = {wire::Feth::visibility, wire::Feth::whole_region}});
  CHECK(b.run() == Packets{{op::write_only, 100}});
}

}  // namespace
}  // namespace uroce::rig
