// A whole NIC under a fake clock: what a test through the daemon cannot time or see.
#include <cerrno>

#include "tests/sim/rig/station.hpp"
#include "tests/unit/catch.hpp"

namespace uroce::nic_test {
namespace {

using namespace std::chrono_literals;
using Verdicts = std::vector<std::string>;

// Host 1, with an RC QP whose peer is on host 2.
struct OneNic : nic::FrameObserver {
  OneNic() {
    host.bring_up(qp, rig::default_attributes, rig::path_between(1, 2));
    machine.settle();
  }

  void on_frame(const nic::FrameEvent& event) override {
    if (event.direction == nic::Direction::tx) return;
    verdicts.emplace_back(event.verdict != nullptr ? describe(event.verdict->refusal.reason).id
                                                   : "");
  }
  // The QP's Nth request, which writes N + 1 to its Nth word.
  rig::Buffer write(uint32_t index, std::optional<Rkey> other_key = {}) const {
    return rig::make_frame(rig::path_between(2, 1),
                           {.opcode = wire::op::write_only,
                            .dest_qpn = qp.qpn(),
                            .psn = rig::default_attributes.rq_psn + index,
                            .address = 8 * index,
                            .rkey = other_key.value_or(key),
                            .length = 8},
                           bytes_of(uint64_t{index + 1}));
  }
  void deliver_writes(uint32_t first, uint32_t end) {
    for (; first < end; ++first) host.deliver(write(first));
  }
  uint32_t written() const {
    uint32_t count = 0;
    while (host.memory.word(8 * count) == count + 1) ++count;
    return count;
  }
  void set_fault(const nic::FaultFields& fields) { machine.set_faults({rig::make_fault(fields)}); }
  void run_at(Time time) {
    machine.now = time;
    machine.step();
  }

  rig::Machine machine;
  rig::Station host{1, 16384, machine};
  nic::Pipeline& pipeline = host.nic.pipeline(0);
  rig::Cable& cable = host.cables.front();
  Rkey key = host.add_region(0, 16384).key;
  rig::Qp& qp = host.add_qp();
  Verdicts verdicts;
};

TEST_CASE_METHOD(OneNic, "a train forms whether or not there are faults and observers") {
  const bool has_fault = GENERATE(false, true);
  const bool is_observed = GENERATE(false, true);
  if (has_fault) set_fault({{"action", "drop"}, {"opcode", "send"}});
  if (is_observed) machine.set_observer(this);
  deliver_writes(0, 8);
  machine.settle();
  CHECK(pipeline.engine().train_length() == 7);
  CHECK(written() == 8);
  CHECK(verdicts == Verdicts(is_observed ? 8 : 0));
  machine.check_buffers();
}

TEST_CASE_METHOD(OneNic, "a refusal inside a train is shown on the frame that was refused") {
  const uint32_t bad = GENERATE(1, 3);
  machine.set_observer(this);
  deliver_writes(0, bad);
  host.deliver(write(bad, Rkey{1}));
  deliver_writes(bad + 1, bad + 2);
  machine.settle();
  CHECK(pipeline.engine().train_length() == bad);
  CHECK(written() == bad);
  Verdicts expected(bad);
  expected.insert(expected.end(), {"rkey_unknown", "qp_in_error"});
  CHECK(verdicts == expected);
}

TEST_CASE_METHOD(OneNic, "a train does not carry a frame past its fault") {
  machine.set_observer(this);
  set_fault({{"action", "nak"}, {"psn", "+2"}});
  deliver_writes(0, 3);
  machine.settle();
  CHECK(written() == 2);
  CHECK(verdicts == Verdicts{"", "", "fault_nak_operational"});
}

TEST_CASE_METHOD(OneNic,
                 "a delayed frame comes in on time, and is shown once, though its fault has gone") {
  machine.set_observer(this);
  set_fault({{"action", "delay"}, {"direction", "rx"}, {"delay", "3ms"}});
  const Time due = machine.now + 3ms;
  deliver_writes(0, 1);
  machine.settle();
  machine.set_faults({});
  CHECK(machine.deadline() == due);
  CHECK_FALSE(pipeline.pass(due - 1ns));
  CHECK(written() == 0);
  run_at(due);
  CHECK(written() == 1);
  CHECK(verdicts == Verdicts{""});
  machine.check_buffers();
}

TEST_CASE_METHOD(OneNic, "a delayed frame goes out on time") {
  set_fault({{"action", "delay"}, {"direction", "tx"}, {"delay", "3ms"}});
  const Time due = machine.now + 3ms;
  host.post(qp, {.opcode = WrOpcode::write});
  machine.settle();
  CHECK(cable.sent.empty());
  CHECK(machine.deadline() == due);
  run_at(due);
  CHECK(cable.sent.size() == 1);
  machine.check_buffers();
}

TEST_CASE_METHOD(OneNic, "a reordered frame follows the next of its QP at once") {
  set_fault({{"action", "reorder"}, {"direction", "tx"}, {"count", "1"}});
  for (int i = 0; i < 2; ++i) host.post(qp, {.opcode = WrOpcode::write});
  machine.settle();
  REQUIRE(cable.sent.size() == 2);
  CHECK(rig::parse_sound(cable.sent[0]).psn.value() == 101);
  CHECK(rig::parse_sound(cable.sent[1]).psn.value() == 100);
}

TEST_CASE_METHOD(OneNic, "one user's delayed frames beyond 16,384 are dropped, and counted") {
  set_fault({{"action", "delay"}, {"direction", "rx"}});
  deliver_writes(0, 256);
  const rig::Buffer repeated = write(255);
  for (int held = 256; held < 16'384; ++held) host.deliver(repeated);
  deliver_writes(256, 300);
  machine.settle();
  CHECK(machine.pool.lent() < 256);
  CHECK(host.count(Reason::queue_full) == 44);
  machine.now += 10ms;
  while (!machine.is_idle()) run_at(machine.now + 20us);
  CHECK(written() == 256);
  machine.check_buffers();
}

TEST_CASE_METHOD(OneNic,
                 "a neighbour that never answers is asked ten times, and given up after 2.5 s") {
  const bool ipv6 = GENERATE(false, true);
  const Time start = machine.now;
  std::vector<std::pair<int, Duration>> results;
  for (int asker = 0; asker < 2; ++asker) {
    host.agent().resolve(start, {}, rig::ip_of(2, ipv6), {}, [&](int error, const wire::Path&) {
      results.emplace_back(error, machine.now - start);
    });
  }
  while (machine.deadline() != never) run_at(std::max(machine.now, machine.deadline()));
  CHECK(cable.sent.size() == 10);
  CHECK(results == decltype(results)(2, {ETIMEDOUT, 2500ms}));
}

TEST_CASE("the agent's frames are not lost while QPs fill the way to the switch") {
  rig::Machine machine(GENERATE(1, 2));
  rig::Station host(1, 4096, machine, {.on_switch = true});
  rig::Cable& cable = host.cables.front();
  cable.room = 0;
  for (int i = 0; i < 10; ++i) {
    rig::Qp& qp = host.add_qp({.type = QpType::uc});
    host.bring_up(qp, rig::default_attributes, rig::path_between(1, 2));
    for (int j = 0; j < 60; ++j) host.post(qp, {.opcode = WrOpcode::write});
  }
  for (int i = 0; i < 20; ++i) machine.step();
  REQUIRE(host.count(&nic::PortCounters::tx_pauses) != 0);
  for (unsigned peer = 2; peer < 102; ++peer)
    host.agent().resolve(machine.now, {}, rig::ip_of(peer), {}, [](int, const wire::Path&) {});
  machine.step();
  cable.room = rig::HeapPool::unlimited;
  machine.settle();
  CHECK(host.count(Reason::queue_full) == 0);
  CHECK(cable.sent.size() == 600 + 100);
}

TEST_CASE("lcores that share a slow wire take turns on it") {
  rig::Machine machine(2);
  rig::Station host(1, 4096, machine, {.on_switch = true});
  rig::Cable& cable = host.cables.front();
  cable.room = 0;
  for (int i = 0; i < 20; ++i) {
    rig::Qp& qp = host.add_qp({.type = QpType::uc});
    host.bring_up(qp, rig::default_attributes, rig::path_between(1, 2 + i % 2));
    for (int j = 0; j < 60; ++j) host.post(qp, {.opcode = WrOpcode::write});
  }
  while (cable.sent.size() < 600) {
    cable.room = 20;
    machine.step();
  }
  const auto of_one = std::ranges::count(
      cable.sent, rig::mac_of(2), [](const rig::Buffer& frame) { return load<Mac>(frame.data()); });
  CHECK(of_one >= 200);
  CHECK(of_one <= 400);
}

TEST_CASE_METHOD(OneNic, "a backlog is taken once the wire has run empty") {
  deliver_writes(0, nic::max_burst + 1);
  const nic::Pipeline::Backlog backlog = pipeline.backlog();
  CHECK_FALSE(pipeline.has_taken(backlog));
  machine.step();
  CHECK_FALSE(pipeline.has_taken(backlog));
  machine.step();
  CHECK(pipeline.has_taken(backlog));
  CHECK(written() == nic::max_burst + 1);
}

TEST_CASE_METHOD(OneNic, "a backlog is taken after 1,024 frames of a wire that never runs empty") {
  deliver_writes(0, 1200);
  const nic::Pipeline::Backlog backlog = pipeline.backlog();
  while (!pipeline.has_taken(backlog)) machine.step();
  CHECK(written() == 1024);
}

TEST_CASE_METHOD(OneNic, "a backlog includes the frames that wait to loop back") {
  for (uint32_t i = 0; i < 100; ++i) pipeline.send({write(i), wire::Reach::local});
  const nic::Pipeline::Backlog backlog = pipeline.backlog();
  pipeline.pass(machine.now);
  CHECK_FALSE(pipeline.has_taken(backlog));
  pipeline.pass(machine.now);
  CHECK(pipeline.has_taken(backlog));
  CHECK(written() == 100);
}

}  // namespace
}  // namespace uroce::nic_test
