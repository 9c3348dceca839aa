#include "tests/sim/scenario.hpp"

#include <fmt/format.h>

#include <stdexcept>

#include "tests/sim/workload.hpp"

namespace uroce::sim {
namespace {

using namespace std::chrono_literals;

Weather choose_weather(Random& random) {
  Weather weather{.latency = random.pick<Duration>({2us, 30us, 400us})};
  if (random.percent(15)) return weather;
  weather.loss = random.pick({0, 1, 2, 10, 30});
  weather.duplication = random.pick({0, 0, 2, 10});
  weather.reordering = random.pick({0, 0, 2, 10});
  weather.longest_delay = random.pick<Duration>({20us, 1ms, 60ms});
  const Duration storm =
      random.up_to(random.pick<Duration>({1ms, 1ms, 50ms, 50ms, 400ms, 400ms, 20s}));
  weather.calm_at += storm;
  if (random.percent(15)) {
    weather.outage_from = Time{} + random.up_to(random.pick<Duration>({200us, storm}));
    weather.outage_until = weather.outage_from + random.up_to(storm);
  }
  return weather;
}

Psn choose_psn(Random& random) {
  return Psn(random.percent(50) ? mask24 - random.below(200) : random.below(mask24));
}

void add_qp(Side& side, Random& random) {
  const bool reliable = side.link->type == QpType::rc;
  const bool is_first = &side == side.link->sides.data();
  const QpType xrc_type = is_first ? QpType::xrc_send : QpType::xrc_receive;
  const bool shares = side.link->is_xrc ? !is_first : reliable && random.percent(25);
  side.qp = &side.node->host.add_qp({.type = side.link->is_xrc ? xrc_type : side.link->type,
                                     .depth = reliable ? random.pick<uint32_t>({1, 7, 63}) : 31,
                                     .cq_depth = 127,
                                     .signal_all = random.percent(20),
                                     .srq = shares ? &side.node->srq : nullptr});
  if (random.percent(5)) side.qp->endpoint.write_word_by_word();
  if (random.percent(5)) side.qp->endpoint.throttle.set_limit(random.pick({1e9F, 20e9F}));
  side.node->sides.push_back(&side);
  side.own.queue = &side.qp->receives;
  side.inbox = shares ? &side.node->shared : &side.own;
  side.attributes = {.access = rights::remote,
                     .qkey = rig::default_qkey,
                     .sq_psn = choose_psn(random),
                     .timeout = random.pick<uint8_t>({8, 12, 14}),
                     .retry_count = random.pick<uint8_t>({7, 7, 7, 7, 7, 7, 3, 0}),
                     .rnr_retry = random.pick<uint8_t>({7, 7, 7, 7, 7, 7, 3, 0}),
                     .min_rnr_timer = random.pick<uint8_t>({1, 12, 12, 20}),
                     .max_rd_atomic = random.pick<uint8_t>({1, 2, 4, 16})};
}

void plan_actions(Scenario& scenario, Side& side, Random& random) {
  const Time at = Time{} + random.up_to(random.pick<Duration>({300us, 40ms}));
  if (side.node->is_on_demand && random.percent(15))
    scenario.actions.emplace(at, Action{Action::Kind::evict, &side});
  if (random.percent(10)) {
    scenario.actions.emplace(at, Action{Action::Kind::pause, &side});
    scenario.actions.emplace(at + random.up_to(20ms), Action{Action::Kind::resume, &side});
  } else if (random.percent(4)) {
    // A destroyed QP takes the receive that it holds with it, which an SRQ's books would miss.
    const bool destroys = side.inbox == &side.own && !side.link->uses_cm && random.percent(50);
    scenario.actions.emplace(at,
                             Action{destroys ? Action::Kind::destroy : Action::Kind::fail, &side});
  }
}

void add_link(Scenario& scenario, bool bulk, Random& random) {
  using enum QpType;
  Link& link = scenario.links.emplace_back();
  link.type = random.pick({rc, rc, rc, rc, rc, rc, uc, ud});
  link.bulk = bulk;
  const auto mtu = bulk ? 256 : random.pick<uint32_t>({256, 256, 256, 256, 512, 1024, 2048, 4096});
  link.is_xrc = link.type == rc && random.percent(15);
  link.uses_cm = link.type == rc && !link.is_xrc && random.percent(30);
  link.ipv6 = random.percent(15);
  link.sides[random.below(2)].is_active = true;
  // Every link ends at the first host, so that many share a peer's window.
  link.sides[0].node = &scenario.nodes.front();
  link.sides[1].node = &scenario.nodes[random.between(1, scenario.nodes.size() == 2 ? 1 : 2)];
  if (random.percent(10)) link.sides[1].node = link.sides[0].node;
  for (size_t i = 0; i < 2; ++i) {
    link.sides[i].link = &link;
    link.sides[i].peer = &link.sides[1 - i];
    add_qp(link.sides[i], random);
  }
  for (Side& side : link.sides) {
    const Side& peer = *side.peer;
    side.attributes.mtu = mtu;
    side.attributes.dest_qpn = peer.qp->qpn();
    side.attributes.rq_psn = peer.attributes.sq_psn;
    side.attributes.max_dest_rd_atomic = peer.attributes.max_rd_atomic;
  }
  if (link.uses_cm) {  // A REQ carries one value of each for both sides.
    link.sides[1].attributes.timeout = link.sides[0].attributes.timeout;
    link.sides[1].attributes.retry_count = link.sides[0].attributes.retry_count;
  }
  const size_t flawed = random.percent(20) ? random.below(2) : link.sides.size();
  for (size_t i = 0; i < link.sides.size(); ++i) {
    if (i == 0 || !link.is_xrc) plan_work(link.sides[i], i == flawed, scenario.weather, random);
    plan_actions(scenario, link.sides[i], random);
  }
}

void choose_faults(Scenario& scenario, Random& random) {
  using enum nic::FaultAction;
  Weather& weather = scenario.weather;
  weather.scripted_delay = random.pick<Duration>({100us, 1ms, 30ms});
  for (uint32_t left = random.between(1, 3); left != 0; --left) {
    const auto action =
        random.pick({drop, drop, duplicate, delay, reorder, corrupt, ecn, rnr, nak, fail_qp});
    if (action == duplicate) weather.most_copies *= 2;
    scenario.faults.push_back(action);
  }
}

void plan_port_failure(Scenario& scenario, Random& random) {
  Side& side = scenario.links.front().sides[random.below(2)];
  const Duration storm = scenario.weather.calm_at - Time{};
  const Duration from = random.up_to(std::min(storm, random.pick<Duration>({200us, 30ms})));
  scenario.actions.emplace(Time{} + from, Action{Action::Kind::port_down, &side});
  scenario.actions.emplace(Time{} + from + random.up_to(storm - from),
                           Action{Action::Kind::port_up, &side});
}

constexpr uint64_t gigabit = 1'000'000'000;

// No queue here is long enough to cause a timeout.
nic::SwitchSettings choose_switch(Random& random) {
  if (random.percent(35)) return {};
  return {.link = {random.pick<uint64_t>({0, gigabit, 10 * gigabit, 100 * gigabit}),
                   random.pick<Duration>({0us, 1us, 20us, 300us})},
          .buffer = random.pick<uint64_t>({1000, 10'000, 64'000}),
          .lossless = random.percent(50),
          .ecn = {random.pick<uint64_t>({0, 5000}), random.pick<uint64_t>({5000, 100'000})}};
}

// A small window makes short messages fill it, and grow it on a link that counts as long.
transport::Tuning choose_tuning(Random& random) {
  transport::Tuning tuning;
  if (random.percent(30)) tuning.recovery = transport::RecoveryMode::go_back_n;
  if (random.percent(15)) tuning.congestion = transport::CongestionMode::none;
  if (random.percent(20)) tuning.qp_window = random.pick<uint32_t>({2, 8, 32});
  if (random.percent(30)) tuning.long_link = {.round_trip = 50us, .samples = 1, .gain = 3};
  return tuning;
}

// In some worlds an errand may outlast a requester's timeout, which is harm to the node's links.
void time_errands(Node& node, Random& random) {
  const unsigned slow_percent = random.pick({0, 0, 0, 2, 20});
  node.pager.next_due = [&node, &random, slow_percent] {
    if (!random.percent(slow_percent)) return node.host.machine.now + random.up_to(50us);
    for (Side* side : node.sides) side->link->harm += 8;
    return node.host.machine.now + random.up_to(random.pick<Duration>({5ms, 40ms, 200ms}));
  };
}

Node& add_node(Scenario& scenario, bool knows_neighbours, Random& random) {
  const auto number = static_cast<unsigned>(scenario.nodes.size() + 1);
  if (!scenario.on_switch || number == 1) {
    const unsigned count = random.pick({1, 1, 1, 1, 2, 3});
    const auto settings = scenario.on_switch ? choose_switch(random) : nic::SwitchSettings{};
    scenario.machines.emplace_back(count, settings, random.next());
  }
  rig::Machine& machine = scenario.machines.back();
  const auto lcores = static_cast<uint32_t>(machine.workers().size());
  rig::StationOptions options{
      .on_switch = scenario.on_switch,
      .cables = scenario.on_switch ? 1 : random.between(1, lcores),
      .seed = static_cast<uint32_t>(random.next()),
      .rate = random.percent(10) ? random.pick({2 * gigabit, 25 * gigabit}) : 0,
      .tuning = choose_tuning(random)};
  for (unsigned other = 1; knows_neighbours && other <= 3; ++other) {
    for (const bool ipv6 : {false, true})
      options.fixed_neighbours.push_back({rig::ip_of(other, ipv6), rig::mac_of(other)});
  }
  Node& node = scenario.nodes.emplace_back(number, machine, options);
  node.burst = random.pick<size_t>({1, 8, 32, 32, 512});
  for (rig::Cable& cable : node.host.cables) cable.burst = node.burst;
  node.scarce = random.percent(scenario.on_switch ? 10 : 25);
  node.clogged = random.percent(15);
  return node;
}

}  // namespace

void require(bool holds, const Side& side, const char* promise) {
  if (holds) return;
  throw std::logic_error(fmt::format("qp {:#x}: expected that {}", raw(side.qp->qpn()), promise));
}

Scenario::Scenario(Random& random)
    : on_switch(random.percent(15)),
      weather(on_switch ? Weather{} : choose_weather(random)),
      tick(random.pick<Duration>({1us, 5us})),
      is_observed(random.percent(12)) {
  if (random.percent(35)) choose_faults(*this, random);
  const bool port_fails = random.percent(6);
  if ((port_fails || !faults.empty()) && weather.calm_at == Time{})
    weather.calm_at += random.up_to(random.pick<Duration>({1ms, 50ms, 400ms, 5s}));
  // A lost ARP frame outlasts most storms, so many worlds need none, and their data meets the
  // storm.
  const bool knows_neighbours = random.percent(50);
  std::vector<mr::Region*> regions;
  for (unsigned left = random.pick({2, 2, 2, 3}); left != 0; --left) {
    Node& node = add_node(*this, knows_neighbours, random);
    node.is_on_demand = random.percent(25);
    regions.push_back(node.is_on_demand ? &node.pager.add_region(0, 0)
                                        : &node.host.add_region(0, 0));
    regions.back()->persister = &node.pager;
    time_errands(node, random);
    node.key = regions.back()->key;
  }
  const bool bulk = random.percent(12);
  for (uint32_t left = random.between(bulk ? 3 : 1, 6); left != 0; --left)
    add_link(*this, bulk, random);
  if (port_fails) plan_port_failure(*this, random);
  if (!faults.empty())
    actions.emplace(weather.calm_at, Action{Action::Kind::clear_faults, nullptr});
  for (Node& node : nodes) {
    rig::FakeMemory& memory = node.host.memory;
    memory.bytes = rig::pattern(node.used, random.next());
    memory.put(layout::counter, bytes_of(uint64_t{0}));
    memory.unmap(layout::hole);
    regions[node.host.number - 1]->length = node.used;
  }
}

}  // namespace uroce::sim
