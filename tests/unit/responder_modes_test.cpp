// The responder under back-pressure and failing memory, as a static target, and for UC and UD.
#include "tests/unit/bench.hpp"

namespace uroce::rig {
namespace {

constexpr uint64_t hole = base + FakeMemory::page;

Crafted at(Crafted request, uint64_t address) {
  request.address = address;
  return request;
}

Crafted to(const Qp& qp, Crafted request) {
  request.dest_qpn = qp.qpn();
  return request;
}

QpOptions static_qp(qp::Leniency leniency) { return {.depth = 0, .leniency = leniency}; }

TEST_CASE("with no room to send, responses wait and then leave in PSN order") {
  Bench b;
  b.host.room = 0;
  CHECK(b.pass({b.request(op::read_request, 100, 2048), b.request(op::fetch_add, 102),
                b.request(op::write_only, 103), b.request(op::write_only, 104)})
            .empty());
  CHECK(b.host.engine.is_busy());
  b.host.room = 1;
  CHECK(b.run() == Packets{{op::read_first, 100, syndrome::ack, 1},
                           {op::read_last, 101, syndrome::ack, 1},
                           {op::atomic_acknowledge, 102, syndrome::ack, 2},
                           ack(104, 4)});
}

TEST_CASE("a NAK that waits for room is not replaced by a duplicate's ACK") {
  Bench b;
  b.run({b.request(op::write_only, 100)});
  b.host.room = 0;
  b.pass({b.request(op::write_only, 105), b.request(op::write_only, 100)});
  b.host.room = 1;
  CHECK(b.run() == Packets{nak(syndrome::sequence_error, 101, 1)});
}

TEST_CASE("a long Read goes out in slices, so another QP is answered meanwhile") {
  Bench b;
  Qp& other = b.add_qp();
  CHECK(b.pass({b.request(op::read_request, 100, region_bytes)}).size() < 100);
  CHECK(b.pass({to(other, b.request(op::write_only, 100))}).front() == ack(100, 1));
  CHECK(b.run().back() == Seen{op::read_last, 100 + region_bytes / 1024 - 1, syndrome::ack, 1});
}

TEST_CASE("QPs take turns at the little room that a full port leaves") {
  Bench b;
  std::vector<Qp*> qps{&b.qp, &b.add_qp(), &b.add_qp()};
  b.host.room = 0;
  for (Qp* qp : qps) b.pass({to(*qp, b.request(op::read_request, 100, region_bytes))});
  b.host.room = 4;
  for (int pass = 0; pass < 30; ++pass) b.pass();
  for (const Qp* qp : qps) CHECK(qp->endpoint.counters.tx_packets == 40);
}

TEST_CASE("a key that goes away in mid-Read ends the Read with NAK access error") {
  Bench b;
  const auto sent =
      static_cast<uint32_t>(b.pass({b.request(op::read_request, 100, region_bytes)}).size());
  b.host.keys.remove(b.region);
  CHECK(b.run() == Packets{nak(syndrome::access_error, 100 + sent, 1)});
  CHECK(b.qp.state() == QpState::error);
}

TEST_CASE("one Read more than the depth is refused, after the others are answered") {
  Bench b;
  b.host.room = 0;
  for (uint32_t psn = 100; psn < 105; ++psn) b.pass({b.request(op::read_request, psn)});
  CHECK(b.refusal() == "rd_atomic_depth_exceeded 4 5");
  b.host.room = Host::unlimited;
  const Packets sent = b.run();
  REQUIRE(sent.size() == 5);
  CHECK(sent.back() == nak(syndrome::invalid_request, 104, 4));
}

TEST_CASE("a single Read request may ask for 2 GiB, which is half of all PSNs at MTU 256") {
  Bench b({}, with_mtu(256));
  EndlessMemory endless;
  Crafted read = b.request(op::read_request, 100, limits::message_bytes);
  read.rkey = b.host.add_region(base, limits::message_bytes, all_rights, &endless).key;
  CHECK(b.pass({read}).front() == Seen{op::read_first, 100, syndrome::ack, 1});
  CHECK(b.qp.endpoint.expected_psn() == Psn(100 + (1U << 23)));
  CHECK(b.pass({read}).front() == Seen{op::read_first, 100, syndrome::ack, 1});
}

TEST_CASE("a failed copy takes its QP back to that packet, and other QPs go on") {
  Bench b;
  Qp& other = b.add_qp();
  b.host.memory.unmap(hole);
  CHECK(b.run({b.request(op::write_only, 100), at(b.request(op::write_only, 101), hole),
               at(b.request(op::write_only, 102), base + 8),
               at(b.request(op::fetch_add, 103), base + 16),
               to(other, at(b.request(op::write_only, 100), base + 24))}) ==
        Packets{ack(100, 1), ack(100, 1), nak(syndrome::operational_error, 101, 1)});
  CHECK(b.reason() == "memory_fault");
  CHECK(b.qp.endpoint.expected_psn() == Psn(101));
  CHECK(b.host.memory.get(base + 8, 16) == Buffer(16));
  CHECK(b.host.memory.get(base + 24, 8) == pattern(8, 100));
  CHECK(b.qp.events == Events{AsyncEvent::qp_fatal});
  CHECK(other.state() == QpState::rts);
}

TEST_CASE("a Read before a failed Write is answered in full, ahead of the NAK") {
  Bench b({}, with_mtu(256));
  b.host.memory.unmap(base + 0x40000);
  const Packets sent = b.run({b.request(op::read_request, 100, 100 * 256),
                              at(b.request(op::write_only, 200), base + 0x40000)});
  REQUIRE(sent.size() == 101);
  for (uint32_t i = 0; i < sent.size(); ++i) CHECK(sent[i].psn == 100 + i);
  CHECK(sent.back() == nak(syndrome::operational_error, 200, 1));
}

TEST_CASE("a Read or an atomic on memory that has gone gets NAK operational error") {
  Bench b;
  b.host.memory.unmap(hole);
  SECTION("a Read sends what it could reach") {
    CHECK(b.run({at(b.request(op::read_request, 100, 4096), hole - 1024)}) ==
          Packets{{op::read_first, 100, syndrome::ack, 1}, nak(syndrome::operational_error, 101)});
  }
  SECTION("an atomic") {
    CHECK(b.run({at(b.request(op::fetch_add, 100), hole)}) ==
          Packets{nak(syndrome::operational_error, 100)});
  }
  CHECK(b.qp.state() == QpState::error);
}

TEST_CASE("a receive in memory that has gone fails, and those behind it are flushed") {
  Bench b;
  b.host.memory.unmap(hole);
  for (const uint64_t address : {base, hole, base + 8, base + 16}) {
    b.qp.receives.post(address, {{address, 8, b.region.key}});
  }
  CHECK(b.run({b.request(op::send_only, 100), b.request(op::send_only, 101),
               b.request(op::send_only, 102)}) ==
        Packets{ack(100, 1), nak(syndrome::operational_error, 101, 1)});
  CHECK(statuses(b.qp.receive_cq) == Statuses{WcStatus::success, WcStatus::local_protection,
                                              WcStatus::flushed, WcStatus::flushed});
}

TEST_CASE("a static QP that continues on errors takes the refused PSN again") {
  Bench b(static_qp({.continue_on_error = true}));
  b.host.memory.unmap(hole);
  const uint64_t address = GENERATE(uint64_t{0}, hole);
  const uint8_t code = address == hole ? syndrome::operational_error : syndrome::access_error;
  CHECK(b.run({at(b.request(op::write_only, 100), address), b.request(op::write_only, 101)})
            .front() == nak(code, 100));
  CHECK(b.run({b.request(op::write_only, 100)}) == Packets{ack(100, 1)});
  CHECK(b.qp.events.empty());
}

TEST_CASE("a static QP that resyncs executes any PSN, and counts that") {
  Bench b(static_qp({.resync = true}));
  for (const uint32_t psn : {7, 7, 5000}) {
    CHECK(b.run({b.request(op::fetch_add, psn)}).at(0).psn == psn);
    CHECK(b.reason() == "psn_resynced");
  }
  CHECK(b.host.memory.word(base) == 15);
  CHECK(b.qp.endpoint.published_psn() == Psn(5001));
}

TEST_CASE("a static QP takes Sends if it is a sink, and answers RNR if not") {
  const bool sink = GENERATE(true, false);
  Bench b(static_qp({.sink = sink}));
  CHECK(b.run({b.request(op::send_only, 100)}) ==
        Packets{sink ? ack(100, 1) : nak(syndrome::rnr | 12, 100)});
  CHECK(b.qp.endpoint.counters.sends == (sink ? 1 : 0));
}

TEST_CASE("a static QP answers the MAC, VLAN and IP that a request came from") {
  Bench b(static_qp({.any_peer = true, .reply_to_sender = true}));
  b.from = path_between(9, 1, GENERATE(false, true));
  b.from.vlan = 5;
  b.run({b.request(op::write_only, 100)});
  const wire::Packet reply = b.sent(0);
  CHECK(reply.destination_mac() == mac_of(9));
  CHECK(reply.source_mac() == mac_of(1));
  CHECK(reply.vlan == 5);
  CHECK(reply.destination == b.from.source);
  CHECK(reply.source == b.from.destination);
}

TEST_CASE("a static QP's answers keep their requests' DSCP and priority while they wait") {
  Bench b(static_qp({.any_peer = true, .reply_to_sender = true}));
  b.host.room = 0;
  const auto arrive = [&](uint8_t level, const std::vector<Crafted>& burst) {
    b.from.traffic_class = static_cast<uint8_t>(level << 5);
    b.from.vlan = uint32_t{level} << 13 | 5;
    b.pass(burst);
  };
  arrive(1, {b.request(op::read_request, 100, 2048)});
  arrive(2, {b.request(op::fetch_add, 102), b.request(op::fetch_add, 103)});
  arrive(3, {b.request(op::write_only, 104)});
  Crafted silent = b.request(op::write_only, 105);
  silent.ack_request = false;
  arrive(4, {silent});
  b.host.room = Host::unlimited;
  const std::vector<uint32_t> levels{1, 1, 2, 2, 3};
  REQUIRE(b.run().size() == levels.size());
  for (size_t i = 0; i < levels.size(); ++i) {
    CHECK(b.sent(i).traffic_class() == levels[i] << 5);
    CHECK(b.sent(i).vlan == (levels[i] << 13 | 5));
  }
}

TEST_CASE("a Write that is denied fails its receive, if it has an immediate and is on RC") {
  const auto [type, opcode, expected] = GENERATE(values<std::tuple<QpType, uint8_t, Statuses>>({
      {QpType::rc, op::write_only_immediate, {WcStatus::local_access, WcStatus::flushed}},
      {QpType::rc, op::write_only, {WcStatus::flushed, WcStatus::flushed}},
      {QpType::uc, op::uc | op::write_only_immediate, {}},
  }));
  Bench b({.type = type});
  for (uint64_t id = 0; id < 2; ++id) b.qp.receives.post(id, {});
  b.run({at(b.request(opcode, 100), 0)});
  CHECK(b.reason() == "out_of_bounds");
  CHECK(statuses(b.qp.receive_cq) == expected);
}

TEST_CASE("UC counts the packets that never came, and no others") {
  const auto [psns, lost] = GENERATE(values<std::pair<std::vector<uint32_t>, uint64_t>>({
      {{100, 101, 105, 106, 108}, 4},
      {{100, 100, 101, 101, 102}, 0},
      {{100, 102, 101, 103}, 1},
      {{100, 101, 5'000'000, 5'000'002}, 1},
      {{100, 101, 0, 1, 3}, 1},
  }));
  const bool refused = GENERATE(false, true);
  Bench b({.type = QpType::uc});
  for (const uint32_t psn : psns) {
    b.run({at(b.request(op::uc | op::write_only, psn), refused && psn == 101 ? 0 : base)});
  }
  CHECK(b.qp.endpoint.counters.lost_packets == lost);
}

TEST_CASE("a QP that resyncs counts the packets that never came, from the first that did") {
  const auto [psns, lost] = GENERATE(values<std::pair<std::vector<uint32_t>, uint64_t>>({
      {{500, 501, 505, 506, 508}, 4},
      {{7, 7, 7, 7}, 0},
      {{100, 101, 102, 100, 101, 102, 103}, 0},
      {{100, 102, 101, 103}, 1},
      {{100, 101, 5'000'000, 5'000'002}, 1},
      {{0xfffffe, 1}, 2},
  }));
  QpOptions options = static_qp({.resync = true});
  options.type = GENERATE(QpType::rc, QpType::uc);
  Bench b(options);
  for (const uint32_t psn : psns)
    b.run({b.request(op::service(options.type) | op::write_only, psn)});
  CHECK(b.qp.endpoint.counters.lost_packets == lost);
  CHECK(b.qp.endpoint.counters.writes == psns.size());
}

TEST_CASE("the PSNs of a Read's responses are no loss to a QP that resyncs") {
  Bench b(static_qp({.resync = true}));
  const uint32_t gap = GENERATE(0U, 2U);
  b.run({b.request(op::read_request, 100, 3000), b.request(op::write_only, 103 + gap)});
  CHECK(b.qp.endpoint.counters.lost_packets == gap);
}

TEST_CASE("configuring a failed static QP again revives it at its first PSN") {
  Bench b(static_qp({}));
  b.run({b.request(op::write_only, 100), at(b.request(op::write_only, 101), 0)});
  REQUIRE(b.qp.state() == QpState::error);
  b.host.engine.configure(b.qp.endpoint, default_attributes, path_between(1, 2));
  CHECK(b.run({b.request(op::write_only, 100)}) == Packets{ack(100, 1)});
}

TEST_CASE("a scripted refusal is answered like a real one") {
  Bench b;
  const Refusal forced{Reason::receiver_not_ready};
  const Buffer frame = make_frame(b.from, b.request(op::write_only, 100), pattern(8));
  b.host.pass(b.now, {&frame, 1}, &forced);
  CHECK(b.collect() == Packets{nak(syndrome::rnr | 12, 100)});
  CHECK(b.is_untouched());
}

TEST_CASE("released pages fail the QP and the receive that they belong to, under their reason") {
  const QpType type = GENERATE(QpType::rc, QpType::uc);
  Bench b({.type = type});
  for (uint64_t id = 0; id < 2; ++id) b.qp.receives.post(id, {b.sge(2048)});
  b.run({b.request(op::service(type) | op::send_first, 100, 1024)});
  const Refusal released{.reason = Reason::memory_released, .actual = hole, .field = "munmap"};
  const Buffer frame =
      make_frame(b.from, b.request(op::service(type) | op::send_last, 101), pattern(8));
  b.host.pass(b.now, {&frame, 1}, &released);
  CHECK(b.collect() == Packets(type == QpType::rc ? 1 : 0, nak(syndrome::operational_error, 101)));
  CHECK(b.incident().refusal == released);
  CHECK(statuses(b.qp.receive_cq) == Statuses{WcStatus::local_protection, WcStatus::flushed});
  CHECK(b.qp.events == Events{AsyncEvent::qp_fatal});
}

TEST_CASE("a QP in RTR reports its first request, once") {
  Bench b;
  Qp& passive = b.host.add_qp();
  b.host.bring_up(passive, default_attributes, path_between(1, 2), QpState::rtr);
  CHECK(b.run({to(passive, b.request(op::write_only, 100)),
               to(passive, b.request(op::write_only, 101))})
            .size() == 2);
  CHECK(passive.events == Events{AsyncEvent::communication_established});
}

TEST_CASE("UC gives up a message with a gap, and uses its receive for the next") {
  Bench b({.type = QpType::uc});
  b.qp.receives.post(7, {b.sge(4096)});
  CHECK(
      b.run({b.request(op::uc | op::send_first, 100, 1024), b.request(op::uc | op::send_last, 102)})
          .empty());
  CHECK(b.reason() == "message_lost");
  CHECK(b.qp.receive_cq.poll().empty());
  CHECK(b.run({b.request(op::uc | op::send_only, 500, 9)}).empty());
  const Completion completion = only(b.qp.receive_cq);
  CHECK(completion.wr_id == 7);
  CHECK(completion.length == 9);
  CHECK(b.host.memory.get(base, 9) == pattern(9, 500));
}

TEST_CASE("UC drops what RC would refuse, and stays up") {
  Bench b({.type = QpType::uc});
  const auto [request, reason] =
      GENERATE_REF(std::pair{at(b.request(op::uc | op::write_only, 100), 0), "out_of_bounds"},
                   std::pair{b.request(op::uc | op::send_only, 100), "receiver_not_ready"},
                   std::pair{b.request(op::uc | op::read_request, 100), "opcode_unsupported"});
  CHECK(b.run({request}).empty());
  CHECK(b.reason() == reason);
  CHECK(b.incident().answer == Answer::drop);
  b.run({b.request(op::uc | op::write_only, 101)});
  CHECK(b.host.memory.get(base, 8) == pattern(8, 101));
}

TEST_CASE("a UD receive starts with 40 bytes that end in the IP header") {
  Bench b({.type = QpType::ud});
  const bool ipv6 = GENERATE(false, true);
  b.from = path_between(9, 1, ipv6);
  b.qp.receives.post(0, {b.sge(30), b.sge(18, 30)});
  const Crafted send = b.request(op::ud | op::send_only, 12345);
  CHECK(b.run({send}).empty());
  const Completion completion = only(b.qp.receive_cq);
  CHECK(completion.length == 48);
  CHECK(completion.flags == wc_flag::grh);
  CHECK(completion.source_qpn == peer_qpn);
  const Buffer frame = make_frame(b.from, send, send.payload);
  const size_t header = ipv6 ? 40 : 20;
  CHECK(b.host.memory.get(base + 40 - header, header) == Buffer(&frame[14], &frame[14 + header]));
  CHECK(b.host.memory.get(base + 40, 8) == send.payload);
}

TEST_CASE("UD drops a datagram that it cannot take, and stays up") {
  Bench b({.type = QpType::ud});
  Crafted send = b.request(op::ud | op::send_only, 1);
  SECTION("no receive") {
    b.run({send});
    CHECK(b.reason() == "receiver_not_ready");
  }
  SECTION("another Q_Key") {
    send.qkey = 7;
    b.run({send});
    CHECK(b.refusal() == "qkey_mismatch " + std::to_string(default_qkey) + " 7");
  }
  SECTION("no room for the GRH") {
    b.qp.receives.post(0, {b.sge(47)});
    b.run({send});
    CHECK(statuses(b.qp.receive_cq) == Statuses{WcStatus::local_length});
  }
  CHECK(b.frames.empty());
  CHECK(b.is_untouched());
  CHECK(b.qp.state() == QpState::rts);
}

TEST_CASE("a multicast reaches each attached QP, and no other") {
  Bench b({.type = QpType::ud});
  std::vector<Qp*> qps{&b.qp, &b.add_qp({.type = QpType::ud}), &b.add_qp({.type = QpType::ud})};
  const Ip group = Ip::parse("239.1.2.3").value_or(Ip{});
  b.from.destination = group;
  Crafted send = b.request(op::ud | op::send_only, 1);
  send.dest_qpn = multicast_qpn;
  b.run({send});
  CHECK(b.reason() == "no_multicast_member");
  for (Qp* qp : qps) {
    qp->receives.post(0, {b.sge(48)});
    b.host.engine.attach(group, qp->endpoint);
  }
  b.host.engine.detach(group, qps[1]->endpoint);
  b.run({send});
  for (Qp* qp : qps) CHECK(qp->receive_cq.poll().size() == (qp == qps[1] ? 0 : 1));
}

TEST_CASE("QPs on an SRQ take its receives in turn, and a failed one leaves the rest") {
  Rq srq(7);
  Bench b({.srq = &srq});
  Qp& other = b.add_qp({.srq = &srq});
  for (uint64_t id = 0; id < 3; ++id) srq.post(id, {b.sge(2048)});
  b.run({b.request(op::send_first, 100, 1024), to(other, b.request(op::send_only, 100))});
  CHECK(only(other.receive_cq).wr_id == 1);
  b.host.move(b.qp, QpState::error);
  const Completion held = only(b.qp.receive_cq);
  CHECK(held.wr_id == 0);
  CHECK(held.status == WcStatus::flushed);
  CHECK(b.qp.events == Events{AsyncEvent::last_wqe_reached});
  CHECK(srq.queue.posted() == 1);
}

TEST_CASE("a CQ that overflows fails its QP") {
  Bench b({.cq_depth = 1});
  for (uint64_t id = 0; id < 2; ++id) b.qp.receives.post(id, {b.sge(8)});
  b.run({b.request(op::send_only, 100), b.request(op::send_only, 101)});
  CHECK(b.reason() == "cq_overflow");
  CHECK(b.qp.state() == QpState::error);
  CHECK(b.qp.events == Events{AsyncEvent::qp_fatal});
  CHECK(b.qp.receive_cq.events == Events{AsyncEvent::cq_error});
}

}  // namespace
}  // namespace uroce::rig
