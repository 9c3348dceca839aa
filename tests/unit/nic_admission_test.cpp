// Whole NICs on slow links and behind a port's rate: how they fill a link, and how they share it.
#include <set>

#include "tests/sim/rig/station.hpp"
#include "tests/unit/catch.hpp"

namespace uroce::admission_test {
namespace {

using namespace std::chrono_literals;

constexpr uint64_t megabit = 1'000'000;
constexpr uint32_t message_bytes = 64 << 10;

// Hosts 1 to 3 on one machine's switch. Host 1's port may have a rate.
struct Lab {
  struct Flow {
    rig::Qp& sender;
    rig::Qp& receiver;

    uint64_t packets() const { return receiver.endpoint.counters.rx_packets; }
    uint64_t retransmitted() const { return sender.endpoint.counters.retransmitted; }
  };

  explicit Lab(const nic::SwitchSettings& settings, unsigned lcores = 1, uint64_t port_rate = 0)
      : machine(lcores, settings) {
    for (unsigned number = 1; number <= 3; ++number) {
      hosts.emplace_back(
          number, message_bytes, machine,
          rig::StationOptions{.on_switch = true, .rate = number == 1 ? port_rate : 0});
      keys.push_back(hosts.back().add_region(0, message_bytes).key);
    }
  }

  rig::Station& host(unsigned number) { return hosts[number - 1]; }
  Flow connect(unsigned from, unsigned to, QpType type = QpType::uc, uint32_t run = 0) {
    const rig::QpOptions options{.type = type, .owner = {.run = run}};
    const Flow flow{host(from).add_qp(options), host(to).add_qp(options)};
    qp::Attributes attributes = rig::default_attributes;
    attributes.timeout = 12;
    for (rig::Qp* qp : {&flow.sender, &flow.receiver}) {
      const bool sends = qp == &flow.sender;
      attributes.dest_qpn = (sends ? flow.receiver : flow.sender).qpn();
      host(sends ? from : to)
          .bring_up(*qp, attributes, rig::path_between(sends ? from : to, sends ? to : from));
    }
    return flow;
  }
  void write(rig::Qp& qp, unsigned messages, uint32_t bytes = message_bytes) {
    const unsigned from = raw(qp.qpn()) >> 8;
    const unsigned to = raw(qp.endpoint.qp.attributes.dest_qpn) >> 8;
    for (; messages != 0; --messages) {
      host(from).post(
          qp,
          {.opcode = WrOpcode::write, .sges = {{0, bytes, keys[from - 1]}}, .rkey = keys[to - 1]});
    }
  }
  // Each sleep ends `late`. Returns the number of steps.
  size_t run_for(Duration time, Duration late = {}) {
    size_t steps = 0;
    const Time end = machine.now + time;
    for (Time due{}; (due = machine.deadline()) <= end && machine.now <= end; ++steps) {
      machine.now = due > machine.now ? due + late : machine.now + 100ns;
      machine.step();
    }
    machine.now = std::max(machine.now, end);
    return steps;
  }
  uint64_t bits_sent(unsigned number) {
    uint64_t bytes = 0;
    for (const rig::Buffer& frame : host(number).cables.front().sent)
      bytes += nic::bytes_on_link(frame.size());
    return 8 * bytes;
  }

  rig::Machine machine;
  std::deque<rig::Station> hosts;
  std::vector<Rkey> keys;
};

bool is_near(uint64_t value, uint64_t wanted, uint64_t percent) {
  return 100 * (std::max(value, wanted) - std::min(value, wanted)) <= percent * wanted;
}

TEST_CASE("a link or a port keeps its rate though every wake-up is late") {
  const bool of_port = GENERATE(false, true);
  const uint32_t bytes = GENERATE(100U, message_bytes);
  const uint64_t rate = bytes == 100 ? 20 * megabit : 1000 * megabit;
  Lab lab({.link = {of_port ? 0 : rate, 1ms}}, GENERATE(1, 2), of_port ? rate : 0);
  lab.machine.set_lateness(150us);
  for (int i = 0; i < 6; ++i) lab.write(lab.connect(1, 2).sender, 60, bytes);
  lab.run_for(20ms, 100us);
  CHECK(is_near(lab.bits_sent(1), rate / 50, 2));
  CHECK(lab.host(2).queue().marks == 0);
}

TEST_CASE("a port's rate lets out no burst after an idle time") {
  Lab lab({}, 1, 100 * megabit);
  const Lab::Flow flow = lab.connect(1, 2);
  lab.run_for(1s);
  lab.write(flow.sender, 1);
  lab.run_for(50us);
  CHECK(flow.packets() == 1);
}

TEST_CASE("the agent's frames keep to the port's rate, and none is lost") {
  Lab lab({}, 1, megabit);
  for (unsigned peer = 10; peer < 110; ++peer)
    lab.host(1).agent().resolve({}, {}, rig::ip_of(peer), {}, [](int, const wire::Path&) {});
  const Duration each = 8us * nic::bytes_on_link(42);
  const auto& sent = lab.host(1).cables.front().sent;
  CHECK(lab.run_for(each * 99 / 2) < 250);
  CHECK(sent.size() == 50);
  lab.run_for(each * 51);
  CHECK(sent.size() == 100);
}

TEST_CASE("on a slow link nothing is sent twice or dropped, and the lcore sleeps between frames") {
  Lab lab({.link = {10 * megabit}});
  std::vector<Lab::Flow> flows;
  for (int i = 0; i < 40; ++i) {
    const Lab::Flow& flow = flows.emplace_back(lab.connect(1, 2, QpType::rc));
    lab.write(flow.sender, 1);
    lab.write(flow.receiver, 1);
  }
  CHECK(lab.run_for(3s) < 40 * 64 * 2 * 12);
  for (const Lab::Flow& flow : flows) {
    for (rig::Qp* qp : {&flow.sender, &flow.receiver}) {
      const std::vector<Completion> done = qp->send_cq.poll();
      REQUIRE(done.size() == 1);
      CHECK(done.front().status == WcStatus::success);
      CHECK(qp->endpoint.counters.retransmitted == 0);
    }
  }
  CHECK(lab.host(1).count(Reason::link_down) == 0);
  CHECK(lab.machine.is_idle());
  lab.machine.check_buffers();
}

TEST_CASE("QPs and lcores share a link evenly") {
  Lab lab({.link = {100 * megabit}}, GENERATE(1, 2));
  std::vector<Lab::Flow> flows;
  for (int left = GENERATE(4, 130); left != 0; --left)
    lab.write(flows.emplace_back(lab.connect(1, 2)).sender, 6);
  lab.run_for(100ms);
  const auto [least, most] = std::ranges::minmax_element(flows, {}, &Lab::Flow::packets);
  CHECK(least->packets() >= 1100 / flows.size());
  CHECK(most->packets() - least->packets() <= 2);
}

TEST_CASE("a QP that has ACKs to send still gets its share for its own data") {
  Lab lab({.link = {100 * megabit}});
  const Lab::Flow both_ways = lab.connect(1, 2, QpType::rc);
  const Lab::Flow one_way = lab.connect(1, 3, QpType::rc);
  for (rig::Qp* qp : {&both_ways.sender, &both_ways.receiver, &one_way.sender}) lab.write(*qp, 20);
  lab.run_for(50ms);
  CHECK(is_near(both_ways.sender.endpoint.counters.tx_bytes,
                one_way.sender.endpoint.counters.tx_bytes, 5));
}

TEST_CASE("a paused sender makes no more frames than its share of the output") {
  Lab lab({.link = {100 * megabit}, .buffer = 8000});
  const Lab::Flow first = lab.connect(1, 3);
  const Lab::Flow second = lab.connect(2, 3);
  lab.write(first.sender, 30);
  lab.write(second.sender, 30);
  lab.run_for(100ms);
  CHECK(is_near(first.packets(), second.packets(), 1));
  CHECK(first.packets() + second.packets() > 1100);
  CHECK(first.sender.endpoint.counters.tx_packets - first.packets() < 10);
}

TEST_CASE("a run with no link of its own waits for none of another's frames") {
  Lab lab({}, GENERATE(1, 2));
  lab.machine.shape_runs({megabit, 5ms}, {7});
  std::vector<Lab::Flow> shaped;
  for (int i = 0; i < 140; ++i)
    lab.write(shaped.emplace_back(lab.connect(1, 2, QpType::uc, 7)).sender, 1);
  const Lab::Flow plain = lab.connect(1, 2, QpType::rc, 8);
  lab.write(plain.sender, 4);
  lab.run_for(1ms);
  CHECK(plain.sender.send_cq.poll().size() == 4);
  CHECK(lab.host(2).count(&nic::PortCounters::rx_frames) == plain.packets());
  lab.run_for(30ms);
  CHECK(lab.host(2).count(&nic::PortCounters::rx_frames) == plain.packets() + 1);
}

TEST_CASE("a run's connection messages cross its own links") {
  Lab lab({});
  lab.machine.shape_runs({0, 5ms}, {7});
  const rig::Buffer frame = rig::make_frame(rig::path_between(1, 2), {.dest_qpn = gsi_qpn});
  for (const uint32_t run : {7, 8}) {
    lab.host(1).post(0, [&frame, run](nic::Pipeline& pipeline) {
      pipeline.send({frame, wire::Reach::wire, {.run = run}, true});
    });
  }
  lab.run_for(9900us);
  CHECK(lab.host(2).count(&nic::PortCounters::rx_frames) == 1);
  lab.run_for(200us);
  CHECK(lab.host(2).count(&nic::PortCounters::rx_frames) == 2);
}

TEST_CASE("the line rate is the lower of the link's and the port's, or else the port's speed") {
  using Row = std::array<uint64_t, 4>;
  const auto [link, port, run, wanted] =
      GENERATE(Row{0, 0, 0, 25'000}, Row{10, 0, 0, 10}, Row{0, 5, 0, 5}, Row{10, 5, 0, 5},
               Row{10, 0, 7, 40});
  rig::Machine machine(1, {.link = {link * megabit}});
  nic::Switch::Port wire(machine.fabric, rig::mac_of(1));
  machine.fabric.attach(wire);
  machine.shape_runs({40 * megabit}, {7});
  nic::Backplane backplane(1, 1, 1, port * megabit);
  nic::PipelineState state{backplane, 0, *machine.workers().front(), &wire};
  state.port.speed_mbps = 25'000;
  CHECK(nic::Admission(state, wire.uplinks()).line_rate({.run = static_cast<uint32_t>(run)}) ==
        wanted * megabit);
}

struct Witness : nic::FrameObserver {
  void on_frame(const nic::FrameEvent& event) override {
    if (event.for_all_devices && event.verdict != nullptr)
      drops += event.verdict->refusal.reason == Reason::switch_buffer_full;
  }

  uint64_t drops = 0;
};

TEST_CASE("a tail drop is counted for its sender and its run, and a capture says why") {
  Lab lab({.link = {1000 * megabit}, .buffer = 8000, .lossless = false});
  Witness witness;
  lab.machine.set_observer(&witness);
  std::set<uint32_t> runs;
  lab.host(1).on_incident = [&](const Incident& incident, bool) {
    runs.insert(incident.owner.run);
  };
  lab.write(lab.connect(1, 3, QpType::uc, 7).sender, 1);
  lab.write(lab.connect(2, 3, QpType::uc, 8).sender, 1);
  lab.run_for(10ms);
  const uint64_t drops = lab.host(3).queue().drops;
  CHECK(drops == lab.host(1).count(Reason::switch_buffer_full) +
                     lab.host(2).count(Reason::switch_buffer_full));
  CHECK(lab.host(3).count(&nic::PortCounters::rx_frames) == 128 - drops);
  CHECK(witness.drops == drops);
  CHECK(runs == std::set<uint32_t>{7});
  lab.machine.check_buffers();
}

TEST_CASE("a fault with a peer cuts just those two off, one way or both, and meets a frame once") {
  using Row = std::tuple<nic::FaultFields, std::vector<int>>;
  // Of the frames 1 to 2, 2 to 1, 1 to 3, 3 to 1, 3 to 2 and 2 to 3.
  auto [fields, arrive] = GENERATE(Row{{{"device", "1"}}, {0, 0, 1, 1, 1, 1}},
                                   Row{{{"device", "1"}, {"direction", "tx"}}, {0, 1, 1, 1, 1, 1}},
                                   Row{{{"device", "1"}, {"direction", "rx"}}, {1, 0, 1, 1, 1, 1}},
                                   Row{{}, {0, 0, 1, 1, 0, 0}});
  Lab lab({});
  fields.insert({{"action", "drop"}, {"peer", rig::ip_of(2).text()}});
  const auto rule = rig::make_fault(fields);
  if (GENERATE(false, true)) rule->spec.peer = {2, {rig::mac_of(2)}};
  lab.machine.set_faults({rule});
  std::vector<int> arrived;
  for (const auto& [from, to] : {std::pair{1, 2}, {2, 1}, {1, 3}, {3, 1}, {3, 2}, {2, 3}}) {
    const Lab::Flow flow = lab.connect(from, to);
    lab.write(flow.sender, 1, 8);
    lab.machine.settle();
    arrived.push_back(static_cast<int>(flow.packets()));
  }
  CHECK(arrived == arrive);
  CHECK(std::cmp_equal(rule->matched.load(), std::ranges::count(arrive, 0)));
}

TEST_CASE("a cut takes only the peer's copy of a frame for a group") {
  Lab lab({});
  const auto rule = rig::make_fault({{"action", "drop"}, {"device", "1"}});
  rule->spec.peer = {2, {rig::mac_of(2)}};
  lab.machine.set_faults({rule});
  wire::Path path = rig::path_between(1, 2);
  path.destination = *Ip::parse("239.1.1.1");
  path.destination_mac = path.destination.multicast_mac();
  lab.host(1).post(0, [&](nic::Pipeline& pipeline) {
    pipeline.send({rig::make_frame(path, {.opcode = 0x64, .dest_qpn = multicast_qpn})});
  });
  lab.machine.settle();
  CHECK(lab.host(2).count(Reason::fault_injected) == 1);
  CHECK(rule->applied == 1);
  CHECK(lab.host(3).count(&nic::PortCounters::rx_frames) == 1);
}

}  // namespace
}  // namespace uroce::admission_test
