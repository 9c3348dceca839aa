// A train is only a faster way in: its frames must do what they would do one by one.
#include "tests/unit/bench.hpp"

namespace uroce::rig {
namespace {

auto fields_of(const wire::Packet& p) {
  return std::tuple(p.frame.data(), p.ip.data(), p.ip.size(), p.payload.data(), p.payload.size(),
                    p.vlan, p.source, p.destination, p.opcode, p.solicited, p.ack_request, p.pad,
                    p.dest_qpn, p.psn, p.syndrome, p.msn, p.address, p.rkey, p.length, p.operand,
                    p.compare, p.immediate, p.qkey, p.source_qpn);
}

void check_parses_as_follower(const Buffer& frame, wire::Packet first) {
  wire::Packet alone;
  REQUIRE(!wire::parse(frame, alone));
  wire::parse_follower(frame, first);
  CHECK((fields_of(first) == fields_of(alone)));
}

TEST_CASE("a follower differs only from the PSN on, and parses as it would alone") {
  wire::Path path = path_between(2, 1, GENERATE(false, true));
  if (GENERATE(false, true)) path.vlan = 5;
  const uint8_t opcode = GENERATE(op::write_only, op::compare_swap, op::atomic_acknowledge,
                                  uint8_t{op::ud | op::send_only});
  const Buffer frame = make_frame(path, {.opcode = opcode}, pattern(5));
  const wire::Packet first = parse_sound(frame);
  const size_t psn_at = first.ip_payload().data() - frame.data() + wire::udp_bytes + 8;
  for (size_t at = 0; at < frame.size(); ++at) {
    CAPTURE(at);
    Buffer changed = frame;
    changed[at] ^= 0x81;
    REQUIRE(wire::is_follower(changed, first) == (at >= psn_at));
    if (at >= psn_at) check_parses_as_follower(changed, first);
  }
  CHECK(!wire::is_follower(Bytes(frame).first(frame.size() - 1), first));
}

TEST_CASE("a follower may have any IPv4 identification, but only with its checksum") {
  constexpr size_t ip = wire::ethernet_bytes;
  const Buffer frame = make_frame(path_between(2, 1), {.opcode = op::write_only}, pattern(8));
  const wire::Packet first = parse_sound(frame);
  Buffer changed = frame;
  size_t followers = 0;
  size_t unsound = 0;
  for (uint32_t id = 0; id <= 0xffff; ++id) {
    store_be16(&changed[ip + 4], static_cast<uint16_t>(id));
    store_be16(&changed[ip + 10], 0);
    const uint16_t right = wire::checksum_finish(wire::checksum_add({&changed[ip], 20}));
    for (const int error : {-1, 0, 1}) {
      store(&changed[ip + 10], static_cast<uint16_t>(right + error));
      if (!wire::is_follower(changed, first)) continue;
      wire::Packet alone;
      followers += error == 0 ? 1 : 0;
      unsound += wire::parse(changed, alone) ? 1 : 0;
    }
  }
  CHECK(followers == 0x10000);
  CHECK(unsound == 0);
}

struct Outcome {
  std::vector<Buffer> frames;
  Buffer memory;
  std::vector<std::string> reasons;
  std::vector<uint64_t> counters;

  bool operator==(const Outcome&) const = default;
};

Outcome outcome_of(Bench& b, const std::vector<Crafted>& burst) {
  for (uint64_t id = 0; id < 3; ++id) b.qp.receives.post(id, {b.sge(8, 64 + 8 * id)});
  b.run(burst);
  Outcome outcome{b.frames, b.host.memory.bytes, {}, {}};
  for (const Incident& incident : b.host.incidents) {
    outcome.reasons.emplace_back(describe(incident.refusal.reason).id);
  }
  transport::Counters::each([&](const char*, auto counter) {
    outcome.counters.push_back(b.qp.endpoint.counters.*counter);
  });
  return outcome;
}

TEST_CASE("a burst has the same outcome in a train as one by one") {
  const uint8_t opcode =
      GENERATE(op::write_only, op::read_request, op::compare_swap, op::fetch_add, op::send_only);
  const auto psns = GENERATE(values<std::vector<uint32_t>>(
      {{100, 101, 102, 103, 104, 105}, {100, 101, 100, 101, 102}, {100, 102, 103, 101, 102}}));
  const size_t room = GENERATE(Host::unlimited, size_t{2});
  const bool has_bad_key = GENERATE(false, true);
  CAPTURE(opcode, psns, room, has_bad_key);
  Bench in_train;
  Bench singly;
  singly.host.takes_trains = false;
  singly.host.room = in_train.host.room = room;
  std::vector<Crafted> burst;
  for (const uint32_t psn : psns) {
    burst.push_back(singly.request(opcode, psn));
    if (has_bad_key && psn == 101) burst.back().rkey = Rkey{1};
  }
  CHECK((outcome_of(in_train, burst) == outcome_of(singly, burst)));
  CHECK(in_train.host.followers != 0);
  CHECK(singly.host.followers == 0);
}

TEST_CASE("a train ends before a frame with a wrong ICRC") {
  Bench b;
  std::vector<Buffer> frames;
  for (uint32_t psn = 100; psn < 104; ++psn) {
    frames.push_back(make_frame(b.from, b.request(op::write_only, psn), pattern(8, psn)));
  }
  frames[2].back() ^= 1;
  const std::vector<Bytes> rest(frames.begin() + 1, frames.end());
  const wire::Packet first = parse_sound(frames[0]);
  transport::Endpoint* taker = b.host.engine.receive(first, wire::Reach::wire);
  REQUIRE(taker == &b.qp.endpoint);
  CHECK(b.host.engine.receive_train(first, *taker, rest) == 1);
  CHECK(b.run() == Packets{ack(100, 1), ack(101, 2)});
  CHECK(b.host.memory.get(base, 8) == pattern(8, 101));
}

TEST_CASE("no train follows a frame that was dropped, or that met congestion") {
  Bench b;
  const bool congested = GENERATE(false, true);
  b.from = path_between(congested ? 2 : 3, 1);
  b.from.traffic_class = congested ? 3 : 0;
  b.run({b.request(op::write_only, 100), b.request(op::write_only, 101)});
  CHECK(b.host.followers == 0);
  const transport::Counters& counters = b.qp.endpoint.counters;
  CHECK((congested ? counters.ecn_marked : counters.refusals) == 2);
}

}  // namespace
}  // namespace uroce::rig
