#include "tests/sim/world.hpp"

#include <fmt/format.h>

#include <stdexcept>

#include "tests/sim/auditor.hpp"
#include "tests/sim/connector.hpp"
#include "tests/sim/model.hpp"
#include "tests/sim/pathfinder.hpp"
#include "tests/sim/tally.hpp"
#include "tests/sim/taps.hpp"

namespace uroce::sim {
namespace {

using namespace std::chrono_literals;

// Far longer than the slowest run of retries that a scenario allows.
constexpr Duration patience = 100s;
// A slow host's backlog delays the frames of all its links. From here on, that may cause a timeout.
constexpr Duration harmful_backlog = 4ms;

class World {
 public:
  World(uint64_t seed, bool trace, bool may_observe);

  void run();
  void add_to(Totals& totals);
  void attach(Taps& taps) { taps.attach(network_, scenario_); }
  // A digest of every completion and every frame on a wire, with its time.
  uint64_t history() const { return history_; }
  // A frame that a fault drops inside a machine travels on for the observer, and that takes time.
  bool must_match_unobserved() const {
    const bool stays_inside =
        scenario_.on_switch || std::ranges::any_of(scenario_.links, &Link::loops);
    return scenario_.is_observed && (scenario_.faults.empty() || !stays_inside);
  }

 private:
  template <class... Args>
  void note(const Node& node, fmt::format_string<Args...> format, Args&&... args) {
    if (!trace_) return;
    fmt::print("{:12.3f} us  host {}  {}\n", static_cast<double>((now_ - Time{}).count()) / 1000,
               node.host.number, fmt::format(format, std::forward<Args>(args)...));
  }

  Time next_event(const rig::Machine& machine);
  bool is_done() const;
  void set_time(Time now);
  void act(const Action& action);
  void set_disabled(Node& node, bool disabled);
  void step(rig::Machine& machine);
  void prepare(Node& node);
  void post_receives(Inbox& inbox);
  void post_sends(Side& side);
  void on_incident(Node& node, const Incident& incident, bool of_agent);
  void charge_drops();
  void collect(const rig::Machine& machine);
  void transmit(Node& node, rig::Buffer frame);
  void transmit_discovery(Node& node, const wire::Envelope& envelope, const rig::Buffer& frame);
  Fate carry(unsigned to, rig::Buffer frame);
  void wind_down();
  void remember(uint64_t value) {
    history_ = nic::scramble(history_ + value) ^ (now_ - Time{}).count();
  }

  Random random_;
  Scenario scenario_{random_};
  Network network_{scenario_.weather, random_, scenario_.nodes.size()};
  Model model_{scenario_};
  Script script_{scenario_, random_};
  Auditor auditor_{scenario_, script_};
  Connector connector_{scenario_, random_};
  Pathfinder pathfinder_{scenario_};
  Time now_{};
  bool trace_;
  Tally tally_;
  uint64_t history_ = 0;
  uint64_t agents_drops_ = 0;  // Those that have been charged.
};

constexpr std::array fate_names{"", "  LOST", "  DUPLICATED", "  DELAYED"};

Time next_receive(const Inbox& inbox) {
  const bool waits = inbox.posted < inbox.receives.size() && !inbox.queue->ring.is_full();
  return waits ? inbox.receives[inbox.posted].due : never;
}

Time next_send(const Side& side) {
  const bool waits = side.open && !side.destroyed && side.posted < side.ops.size() &&
                     !side.qp->send_ring.is_full();
  return waits ? side.ops[side.posted].due : never;
}

std::string text_of(const wire::Packet& packet) {
  cm::Message message;
  if (packet.dest_qpn == gsi_qpn && !cm::decode(packet, message)) {
    return fmt::format("CM {} from id {:#x} to {:#x}, qp {:#x}", name(message.type),
                       raw(message.local_id), raw(message.remote_id), raw(message.qpn));
  }
  return fmt::format("qp {:#x} {} psn {}, {} bytes, length {}, syndrome {:#x}{}",
                     raw(packet.dest_qpn), wire::opcode_name(packet.opcode), packet.psn.value(),
                     packet.payload.size(), packet.length, packet.syndrome,
                     packet.ack_request ? ", AckReq" : "");
}

uint64_t packets_taken(const Node& node) {
  uint64_t sum = 0;
  for (const Side* side : node.sides) sum += side->qp->endpoint.counters.rx_packets;
  return sum;
}

// Like RSS, it keeps each flow on one queue, and knows nothing of the QP's pipeline.
unsigned cable_for(const Node& node, Bytes frame) {
  const auto cables = static_cast<unsigned>(node.host.cables.size());
  wire::Packet packet;
  return cables == 1 || wire::parse(frame, packet) ? 0 : raw(packet.dest_qpn) / 2 % cables;
}

World::World(uint64_t seed, bool trace, bool may_observe) : random_(seed), trace_(trace) {
  scenario_.is_observed &= may_observe;
  for (Node& node : scenario_.nodes) {
    node.host.on_incident = [this, &node](const Incident& incident, bool of_agent) {
      on_incident(node, incident, of_agent);
    };
    if (scenario_.is_observed) node.host.machine.set_observer(&auditor_);
    note(node, "is on the {}: {} pipelines, {} wires, scarce {}, clogged {}, observed {}",
         scenario_.on_switch ? "switch" : "network", node.host.nic.pipeline_count(),
         node.host.cables.size(), node.scarce, node.clogged, scenario_.is_observed);
    note(node, "selective {}, congestion control {}, window {}", node.tuning.is_selective(),
         node.tuning.controls_congestion(), node.tuning.qp_window);
    for (const Side* side : node.sides) {
      const qp::Attributes& attributes = side->attributes;
      note(node, "qp {:#x} is {} to {:#x}: mtu {}, psn {}, retry {}, rnr_retry {}, rd_atomic {}",
           raw(side->qp->qpn()), name(side->link->type), raw(attributes.dest_qpn), attributes.mtu,
           attributes.sq_psn.value(), attributes.retry_count, attributes.rnr_retry,
           attributes.max_rd_atomic);
    }
  }
  for (size_t i = 0; trace_ && i < script_.rules().size(); ++i) {
    fmt::print("fault {}:", i + 1);
    for (const auto& [field, value] : script_.rules()[i]->spec.fields)
      fmt::print(" {}={}", field, value);
    fmt::print("\n");
  }
}

void World::run() {
  while (!is_done()) {
    Time next = scenario_.actions.empty() ? never : scenario_.actions.begin()->first;
    for (const rig::Machine& machine : scenario_.machines)
      next = std::min(next, next_event(machine));
    if (next > scenario_.weather.quiet_at() + patience ||
        now_ > scenario_.weather.quiet_at() + patience) {
      throw std::logic_error("work is outstanding long after the faults stopped");
    }
    set_time(std::max(next, now_ + scenario_.tick));
    while (!scenario_.actions.empty() && scenario_.actions.begin()->first <= now_) {
      act(scenario_.actions.extract(scenario_.actions.begin()).mapped());
    }
    // A host runs only when it has asked to, so a missed wake-up is a hang.
    for (rig::Machine& machine : scenario_.machines) {
      if (next_event(machine) <= now_) step(machine);
    }
  }
  wind_down();
}

void World::set_time(Time now) {
  now_ = now;
  for (rig::Machine& machine : scenario_.machines) machine.now = now;
}

Time World::next_event(const rig::Machine& machine) {
  Time next = machine.deadline();
  for (const Node& node : scenario_.nodes) {
    if (&node.host.machine != &machine || next <= now_) continue;
    next = std::min({next, connector_.deadline(node), network_.next_arrival(node.host.number),
                     next_receive(node.shared), node.pager.deadline()});
    for (const Side* side : node.sides) {
      next = std::min({next, next_send(*side), next_receive(side->own)});
    }
  }
  return next;
}

bool World::is_done() const {
  for (const Link& link : scenario_.links) {
    for (const Side& side : link.sides) {
      if (!side.destroyed && side.completed < side.ops.size()) return false;
    }
  }
  const auto has_errands = [](const Node& node) { return node.pager.deadline() != never; };
  return std::ranges::none_of(scenario_.nodes, has_errands) && network_.is_empty() &&
         pathfinder_.is_done() && connector_.is_done() && scenario_.actions.empty() &&
         std::ranges::all_of(scenario_.machines, &rig::Machine::is_idle);
}

void World::act(const Action& action) {
  using enum Action::Kind;
  if (action.kind == clear_faults) {
    for (rig::Machine& machine : scenario_.machines) machine.set_faults({});
    return;
  }
  Side& side = *action.side;
  if (action.kind == port_down || action.kind == port_up)
    return set_disabled(*side.node, action.kind == port_down);
  if (action.kind == evict) return side.node->pager.evict(0, side.node->used);
  rig::Station& host = side.node->host;
  const QpState before = side.qp->state();
  if (action.kind == pause && before == QpState::rts) host.move(*side.qp, QpState::sqd);
  if (action.kind == resume && before == QpState::sqd) host.move(*side.qp, QpState::rts);
  side.link->cut |= action.kind == fail || action.kind == destroy;
  if (action.kind == fail && side.link->uses_cm) connector_.hang_up(now_, side);
  if (action.kind == fail) host.move(*side.qp, QpState::error);
  if (action.kind == destroy) {
    host.destroy(*side.qp);
    side.destroyed = true;
  }
  note(*side.node, "qp {:#x} goes from {} to {}", raw(side.qp->qpn()), name(before),
       name(side.qp->state()));
  collect(host.machine);
}

// The pipelines learn of it after their next pass, which is made at once.
void World::set_disabled(Node& node, bool disabled) {
  note(node, "its port goes {}", disabled ? "down" : "up");
  nic::PortState port = node.host.port();
  port.disabled = disabled;
  node.host.nic.set_port(port);
  step(node.host.machine);
  if (disabled) node.taken_before_down = packets_taken(node);
  if (packets_taken(node) != node.taken_before_down)
    throw std::logic_error("a QP took a packet while its port was down");
}

void World::step(rig::Machine& machine) {
  for (Node& node : scenario_.nodes) {
    if (&node.host.machine == &machine) prepare(node);
  }
  machine.step();
  collect(machine);
}

// The node's programs do what is due, and its wires get the frames that have come.
void World::prepare(Node& node) {
  rig::Station& host = node.host;
  node.pager.run(now_);
  post_receives(node.shared);
  for (Side* side : node.sides) {
    post_receives(side->own);
    post_sends(*side);
  }
  connector_.run(now_, node);
  if (node.scarce) host.machine.ration(random_.pick<size_t>({0, 0, 1, 3, 20}));
  size_t waiting = 0;
  for (rig::Cable& cable : host.cables) {
    if (node.clogged) cable.room = random_.pick<size_t>({0, 0, 1, 3, 20});
    waiting += cable.arriving.size();
  }
  if (network_.next_arrival(host.number) < now_ - harmful_backlog) {
    for (Side* side : node.sides) ++side->link->harm;
  }
  for (rig::Buffer& frame : network_.take(now_, host.number, node.burst - waiting)) {
    const unsigned cable = cable_for(node, frame);
    host.deliver(std::move(frame), cable);
  }
}

void World::post_receives(Inbox& inbox) {
  for (; next_receive(inbox) <= now_; ++inbox.posted) {
    inbox.queue->post(inbox.posted, inbox.receives[inbox.posted].sges);
  }
}

void World::post_sends(Side& side) {
  for (; next_send(side) <= now_; ++side.posted) {
    Op& op = side.ops[side.posted];
    note(*side.node, "qp {:#x} posts wr {}: opcode {}, {} bytes at {:#x}, flags {:#x}, flaw {}",
         raw(side.qp->qpn()), side.posted, static_cast<int>(op.wr.opcode), op.length, op.wr.address,
         op.wr.flags, static_cast<int>(op.flaw));
    op.harm_before = side.link->harm;
    side.node->host.post(*side.qp, op.wr);
    ++tally_.work_requests;
  }
}

void World::on_incident(Node& node, const Incident& incident, bool of_agent) {
  const Reason reason = incident.refusal.reason;
  note(node, "qp {:#x} psn {}: {} -> {}", raw(incident.qpn.value_or(Qpn{})),
       incident.packet.value_or(PacketId{}).psn.value(), describe(reason).id,
       name(incident.answer));
  tally_.on_incident(incident);
  if (!of_agent) return;
  if (node.host.port().disabled) {
    pathfinder_.harm += reason == Reason::not_roce;
    connector_.harm += reason == Reason::device_down;
  }
  scenario_.agents_overflows += reason == Reason::queue_full;
  connector_.on_incident(incident);
}

// A pipeline passes on only some of its incidents, so this goes by its counts. A QP waits for room,
// and only an agent's frames are lost for want of it.
void World::charge_drops() {
  script_.charge(connector_.harm);
  uint64_t drops = 0;
  for (Node& node : scenario_.nodes) {
    const uint64_t lost =
        node.host.count(Reason::device_down) + node.host.count(Reason::switch_buffer_full);
    if (const uint64_t more = lost - std::exchange(node.drops_charged, lost)) {
      for (Side* side : node.sides) side->link->harm += more;
    }
    drops += lost + node.host.count(Reason::queue_full);
  }
  const uint64_t more = drops - std::exchange(agents_drops_, drops);
  connector_.harm += more;
  pathfinder_.harm += more;
}

// Takes all that a machine has produced. One step may complete both ends of a message.
void World::collect(const rig::Machine& machine) {
  charge_drops();
  for (Node& node : scenario_.nodes) {
    if (&node.host.machine != &machine) continue;
    for (rig::Cable& cable : node.host.cables) {
      for (rig::Buffer& frame : cable.sent) transmit(node, std::move(frame));
      cable.sent.clear();
    }
    for (Side* side : node.sides) {
      if (side->link->loops())
        side->link->saw_rnr |= side->qp->endpoint.counters.rnr_naks_received != 0;
      if (side->qp->receive_cq.ring.used() == 0) continue;
      for (const Completion& completion : side->qp->receive_cq.poll()) {
        note(node, "qp {:#x} completes receive {} with status {}", raw(completion.qpn),
             completion.wr_id, static_cast<int>(completion.status));
        remember(completion.wr_id << 8 | static_cast<uint64_t>(completion.status));
        model_.on_receive_completion(*side, completion);
      }
    }
  }
  for (Node& node : scenario_.nodes) {
    if (&node.host.machine != &machine) continue;
    for (Side* side : node.sides) {
      if (side->qp->send_cq.ring.used() == 0) continue;
      for (const Completion& completion : side->qp->send_cq.poll()) {
        note(node, "qp {:#x} completes wr {} with status {}", raw(completion.qpn), completion.wr_id,
             static_cast<int>(completion.status));
        remember(completion.wr_id << 8 | static_cast<uint64_t>(completion.status));
        model_.on_send_completion(*side, completion, now_);
      }
    }
  }
}

// The switch has carried its frames already.
Fate World::carry(unsigned to, rig::Buffer frame) {
  const Fate fate =
      scenario_.on_switch ? Fate::delivered : network_.carry(now_, to, std::move(frame));
  tally_.harmed_frames += fate != Fate::delivered;
  return fate;
}

void World::transmit(Node& node, rig::Buffer frame) {
  ++tally_.frames;
  wire::Packet packet;
  if (wire::parse(frame, packet)) return transmit_discovery(node, packet, frame);
  remember(packet.icrc());
  const unsigned to = packet.destination_mac().bytes.back();
  if (to == node.host.number) throw std::logic_error("a frame for its own NIC is on the wire");
  const std::string text = trace_ ? text_of(packet) : "";
  const Fate fate = carry(to, std::move(frame));
  const bool is_rnr = (packet.syndrome & wire::syndrome::kind_mask) == wire::syndrome::rnr;
  if (packet.dest_qpn == gsi_qpn) {
    connector_.harm += fate != Fate::delivered;
    ++tally_.cm_messages;
  } else {
    const Side& receiver = *scenario_.nodes.at(to - 1).sides.at(raw(packet.dest_qpn) & 0xff);
    if (packet.opcode != wire::op::cnp && !packet.info().is_response())
      tally_.on_request(*receiver.peer, packet);
    Link& link = *receiver.link;
    link.saw_rnr |= is_rnr;
    link.harm += fate != Fate::delivered;
  }
  tally_.rnr_naks += is_rnr;
  note(node, "  > {}{}", text, fate_names[static_cast<int>(fate)]);
}

void World::transmit_discovery(Node& node, const wire::Envelope& envelope,
                               const rig::Buffer& frame) {
  const bool is_arp = envelope.ether_type == wire::ether_type::arp;
  if (!is_arp && envelope.protocol != wire::ip_protocol::icmpv6)
    throw std::logic_error("a frame does not parse");
  ++(is_arp ? tally_.arp_frames : tally_.nd_frames);
  const Mac mac = envelope.destination_mac();
  for (const Node& other : scenario_.nodes) {
    const unsigned to = other.host.number;
    if (mac.is_group() ? &other == &node : mac != rig::mac_of(to)) continue;
    const Fate fate = carry(to, frame);
    pathfinder_.harm += fate != Fate::delivered;
    note(node, "  > {} {} to host {}{}", is_arp ? "ARP" : "ND",
         mac.is_group() ? "question" : "answer", to, fate_names[static_cast<int>(fate)]);
  }
}

// With all work complete the hosts must fall silent. Then their QPs are flushed.
void World::wind_down() {
  const auto made = [this] {
    return tally_.frames + scenario_.count(&nic::PortCounters::looped_frames);
  };
  const auto settle = [this] {
    for (rig::Machine& machine : scenario_.machines) {
      machine.settle();
      collect(machine);
    }
  };
  const uint64_t made_before = made();
  set_time(now_ + 1s);
  for (Node& node : scenario_.nodes) {
    node.host.machine.pool.room = rig::HeapPool::unlimited;
    for (rig::Cable& cable : node.host.cables) cable.room = rig::HeapPool::unlimited;
    for (unsigned i = 0; i < node.host.nic.pipeline_count(); ++i) node.host.machine.wake(i);
  }
  settle();
  if (made() != made_before) throw std::logic_error("a host sends with no work outstanding");
  model_.check_rest();
  for (Node& node : scenario_.nodes) {
    for (Side* side : node.sides) {
      if (!side->destroyed) node.host.move(*side->qp, QpState::error);
    }
  }
  settle();
  model_.check_end();
  if (scenario_.is_observed) auditor_.check_end();
  for (rig::Machine& machine : scenario_.machines) machine.check_buffers();
  const bool may_overflow =
      !scenario_.faults.empty() || std::ranges::any_of(scenario_.nodes, &Node::scarce);
  if (scenario_.count(Reason::link_down) != 0 ||
      (!may_overflow && scenario_.count(Reason::queue_full) != 0))
    throw std::logic_error("a NIC dropped a frame that could have waited");
}

void World::add_to(Totals& totals) {
  tally_.add_to(totals, scenario_, script_);
  totals["frames shown to an observer"] += auditor_.shown;
  totals["paths not found"] += pathfinder_.failures;
}

}  // namespace

void simulate(uint64_t seed, bool trace, Totals& totals, Taps* taps) {
  World world(seed, trace, true);
  if (taps != nullptr) world.attach(*taps);
  world.run();
  if (taps != nullptr) taps->judge(seed, totals);
  world.add_to(totals);
  totals["runs repeated with no observer"] += world.must_match_unobserved();
  if (!world.must_match_unobserved()) return;
  World unobserved(seed, false, false);
  unobserved.run();
  if (unobserved.history() != world.history())
    throw std::logic_error("the run goes another way with no observer");
}

}  // namespace uroce::sim
