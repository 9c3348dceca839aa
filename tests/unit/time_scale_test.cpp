// A NIC whose clock runs slow: what stretches with it, and what keeps the host's time.
#include <cerrno>

#include "tests/sim/rig/station.hpp"
#include "tests/unit/catch.hpp"

namespace uroce::time_scale_test {
namespace {

using namespace std::chrono_literals;

// Host 1, with an RC QP whose peer is on host 2. Each test runs at three scales.
struct SlowNic {
  explicit SlowNic(uint8_t timeout = 14, uint64_t rate = 0)
      : host(1, 16384, machine, {.rate = rate, .tuning = {.time_scale = {factor}}}) {
    machine.now = Time(24h * 365);
    qp::Attributes attributes = rig::default_attributes;
    attributes.timeout = timeout;
    host.bring_up(qp, attributes, rig::path_between(1, 2));
    machine.settle();
  }

  // Goes from one deadline to the next until `done`, and returns how long that took on the host.
  template <class Condition>
  Duration time_until(Condition done) {
    const Time start = machine.now;
    for (int steps = 0; !done(); ++steps) {
      REQUIRE(steps < 1000);
      REQUIRE(machine.deadline() != never);
      machine.now = std::max(machine.now, machine.deadline());
      machine.step();
    }
    return machine.now - start;
  }
  Duration time_until_sent(size_t frames) {
    return time_until([&] { return cable.sent.size() >= frames; });
  }
  // To within a tick of the device's clock, and a few steps of the machine.
  bool is_stretched(Duration taken, Duration usual) const {
    return std::chrono::abs(taken - usual * factor) <= Duration(factor) + 20us;
  }

  const unsigned factor = GENERATE(1U, 1000U, limits::time_scale);
  rig::Machine machine;
  rig::Station host;
  rig::Cable& cable = host.cables.front();
  rig::Qp& qp = host.add_qp();
};

TEST_CASE("the ACK timeout stretches with the time scale, and so does its floor") {
  const auto [exponent, usual] =
      GENERATE(std::pair{14, ib_timeout(14)}, std::pair{1, ib_timeout(12)});
  SlowNic slow(static_cast<uint8_t>(exponent));
  slow.host.post(slow.qp, {.opcode = WrOpcode::write});
  slow.time_until_sent(1);
  CHECK(slow.is_stretched(slow.time_until_sent(2), usual));
}

TEST_CASE("the wait after an RNR NAK stretches with the time scale") {
  SlowNic slow;
  slow.host.post(slow.qp, {.opcode = WrOpcode::send});
  slow.time_until_sent(1);
  slow.host.deliver(rig::make_frame(rig::path_between(2, 1),
                                    {.opcode = wire::op::acknowledge,
                                     .syndrome = wire::syndrome::rnr | 20,
                                     .dest_qpn = slow.qp.qpn(),
                                     .psn = rig::default_attributes.sq_psn},
                                    {}));
  CHECK(slow.is_stretched(slow.time_until_sent(2), 10240us));
}

TEST_CASE("ARP's tries stretch with the time scale") {
  SlowNic slow;
  int result = 0;
  slow.host.agent().resolve(slow.machine.now, {}, rig::ip_of(2), {},
                            [&](int error, const wire::Path&) { result = error; });
  CHECK(slow.is_stretched(slow.time_until([&] { return result == ETIMEDOUT; }), 2500ms));
  CHECK(slow.cable.sent.size() == 10);
}

TEST_CASE("the CM's tries stretch with the time scale") {
  SlowNic slow;
  nic::Agent& agent = slow.host.agent();
  slow.host.on_cm = [&] { agent.take_cm_events(); };
  agent.cm().connect(transport::TimeScale{slow.factor}.on_device(slow.machine.now), {},
                     rig::path_between(1, 2), {.type = cm::Type::req});
  agent.take_cm_events();
  CHECK(slow.is_stretched(slow.time_until_sent(3), 2 * ib_timeout(cm::timing::response)));
}

TEST_CASE("a full port keeps its frames for longer with the time scale") {
  SlowNic slow(0);
  slow.cable.room = 0;
  slow.host.post(slow.qp, {.opcode = WrOpcode::write});
  nic::Pipeline& pipeline = slow.host.nic.pipeline(0);
  const auto dropped_after = [&](Duration usual) {
    pipeline.pass(slow.machine.now + usual * slow.factor);
    return slow.host.count(Reason::link_down);
  };
  CHECK(dropped_after(0ms) == 0);
  CHECK(dropped_after(999ms) == 0);
  CHECK(dropped_after(1001ms) == 1);
}

TEST_CASE("a fault's delay keeps the host's time") {
  SlowNic slow;
  slow.machine.set_faults({rig::make_fault({{"action", "delay"}, {"delay", "3ms"}})});
  slow.host.post(slow.qp, {.opcode = WrOpcode::write});
  CHECK(std::chrono::round<std::chrono::milliseconds>(slow.time_until_sent(1)) == 3ms);
}

TEST_CASE("a port's rate keeps the host's time") {
  SlowNic slow(14, 1'000'000);
  const Rkey key = slow.host.add_region(0, 16384).key;
  slow.host.post(slow.qp, {WrOpcode::write, {{0, 3 * 1024, key}}});
  const Duration two_frames = slow.time_until_sent(3);
  CHECK(std::chrono::round<std::chrono::milliseconds>(two_frames) == 18ms);
}

TEST_CASE("a receive that is posted to a failed QP is flushed as soon at any time scale") {
  SlowNic slow;
  slow.host.deliver(rig::make_frame(rig::path_between(2, 1),
                                    {.opcode = wire::op::read_request,
                                     .dest_qpn = slow.qp.qpn(),
                                     .psn = rig::default_attributes.rq_psn,
                                     .length = 8},
                                    {}));
  slow.machine.settle();
  REQUIRE(slow.qp.state() == QpState::error);
  slow.qp.receives.post(1, {});
  CHECK(slow.time_until([&] { return !slow.qp.receive_cq.poll().empty(); }) <= 1ms);
}

TEST_CASE("a deadline beyond the host's clock is never, and not in the past") {
  const transport::TimeScale scale{limits::time_scale};
  CHECK(scale.on_host(never) == never);
  CHECK(scale.on_host(Time(2 * ib_timeout(31))) == never);
  CHECK(scale.on_device(scale.on_host(Time(ib_timeout(31)))) == Time(ib_timeout(31)));
  const transport::Tuning stopped{.time_scale = {0}};
  CHECK_THROWS_AS(stopped.checked(), std::invalid_argument);
}

}  // namespace
}  // namespace uroce::time_scale_test
