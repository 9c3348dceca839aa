// Nothing that a peer sends, or that a client asks for or writes, breaks an invariant.
#include "tests/sim/random.hpp"
#include "tests/unit/bench.hpp"

namespace uroce::rig {
namespace {

// Plays a peer and a client that mostly keep to the rules, so that a QP gets far before it fails.
class Unruly {
 public:
  explicit Unruly(uint64_t seed) : random_(seed) {
    b_.host.memory.unmap(base + 2 * FakeMemory::page);
  }

  void step() {
    if (b_.qp.state() == QpState::error && random_.percent(50)) revive();
    b_.host.room = random_.pick<size_t>({0, 1, Host::unlimited, Host::unlimited});
    if (random_.percent(5)) b_.now += random_.up_to(100ms);
    if (random_.percent(50)) post();
    if (random_.percent(3)) scribble();
    if (random_.percent(5)) modify();
    std::vector<Crafted> burst(random_.below(4));
    for (Crafted& packet : burst) packet = random_.percent(50) ? request() : response();
    b_.pass(burst);
    b_.qp.send_cq.poll();
    b_.qp.receive_cq.poll();
  }

  const transport::Counters& counters() const { return b_.qp.endpoint.counters; }

 private:
  uint32_t length() { return random_.pick({0U, 8U, 8U, 256U, 512U, 768U, 9000U}); }
  uint32_t slip() { return random_.percent(80) ? 0 : random_.pick({1U, ~0U, ~2U, 1U << 23}); }

  void post() {
    using enum WrOpcode;
    if (!b_.qp.receives.ring.is_full()) b_.qp.receives.post(0, {b_.sge(length())});
    if (b_.qp.send_ring.is_full()) return;
    b_.post(random_.pick({write, write, send, read, fetch_add}), length(), random_.below(4));
  }

  void scribble() {
    ClientRing& ring = random_.percent(50) ? b_.qp.send_ring : b_.qp.receives.ring;
    ring.slot(random_.below(64))[random_.below(64)] = static_cast<uint8_t>(random_.next());
    if (random_.percent(50)) ring.header().producer = random_.below(1U << 31);
    if (random_.percent(20)) b_.qp.send_cq.ring.header().consumer = random_.below(64);
  }

  void modify() {
    if (!b_.qp.endpoint.qp.can_send()) return;
    if (b_.qp.state() == QpState::rts) return b_.host.move(b_.qp, QpState::sqd);
    if (type_ == QpType::rc) {
      const auto depth = random_.pick<uint8_t>({1, 2, 16});
      b_.host.move(b_.qp, QpState::sqd,
                   qp::attr::address | qp::attr::max_rd_atomic | qp::attr::max_dest_rd_atomic,
                   {.max_rd_atomic = depth, .max_dest_rd_atomic = depth}, path_between(1, 2));
    }
    if (b_.qp.state() == QpState::sqd) b_.host.move(b_.qp, QpState::rts);  // It may have failed.
  }

  void revive() {
    b_.host.move(b_.qp, QpState::reset);
    b_.host.bring_up(b_.qp, with_mtu(256), path_between(1, 2));
  }

  Crafted request() {
    const uint8_t opcode =
        wire::op::service(type_) |
        random_.pick({op::send_first, op::send_middle, op::send_last, op::send_only,
                      op::write_first, op::write_middle, op::write_last, op::write_only,
                      op::read_request, op::read_request, op::fetch_add});
    Crafted packet = b_.request(opcode, b_.qp.endpoint.expected_psn().value() + slip(), 256);
    if (opcode != op::write_only) packet.length = length();
    return packet;
  }

  Crafted response() {
    const uint32_t psn = b_.qp.endpoint.next_psn().value() - random_.below(5) + slip();
    if (random_.percent(40)) {
      return b_.response(op::read_response(random_.percent(50), random_.percent(50)), psn, 256);
    }
    return b_.answer(psn, random_.pick<uint8_t>({syndrome::ack, syndrome::ack, syndrome::ack,
                                                 syndrome::sequence_error, syndrome::rnr | 1}));
  }

  sim::Random random_;
  QpType type_ = random_.pick({QpType::rc, QpType::rc, QpType::uc});
  Bench b_{{.type = type_,
            .cq_depth = 255,
            .leniency = {.resync = random_.percent(25), .continue_on_error = random_.percent(75)}},
           with_mtu(256),
           {.qp_window = random_.pick({1U, 6U, 128U}), .peer_window = random_.pick({3U, 192U})}};
};

TEST_CASE("an unruly peer and client break no invariant") {
  transport::Counters reached;
  for (uint64_t seed = 1; seed <= 40; ++seed) {
    CAPTURE(seed);
    Unruly unruly(seed);
    for (int step = 0; step < 400; ++step) REQUIRE_NOTHROW(unruly.step());
    reached += unruly.counters();
  }
  for (const uint64_t count : {reached.sends, reached.writes, reached.reads, reached.atomics,
                               reached.retransmitted, reached.sends_completed}) {
    CHECK(count != 0);
  }
}

}  // namespace
}  // namespace uroce::rig
