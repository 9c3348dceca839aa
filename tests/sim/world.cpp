#include "tests/sim/world.hpp"

#include <fmt/format.h>

#include <stdexcept>

#include "tests/sim/connector.hpp"
#include "tests/sim/model.hpp"

namespace uroce::sim {
namespace {

using namespace std::chrono_literals;

// Far longer than the slowest run of retries that a scenario allows.
constexpr Duration patience = 100s;
// A slow host's backlog delays the frames of all its links. From here on, that may cause a timeout.
constexpr Duration harmful_backlog = 4ms;

class World {
 public:
  World(uint64_t seed, bool trace, Totals& totals);

  void run();

 private:
  template <class... Args>
  void note(const Node& node, fmt::format_string<Args...> format, Args&&... args) {
    if (!trace_) return;
    fmt::print("{:12.3f} us  host {}  {}\n", static_cast<double>((now_ - Time{}).count()) / 1000,
               node.host.number, fmt::format(format, std::forward<Args>(args)...));
  }

  Time next_event(Node& node);
  bool is_done() const;
  void act(const Action& action);
  void step(Node& node);
  void post_receives(Inbox& inbox);
  void post_sends(Side& side);
  void collect(Node& node);
  void transmit(Node& node, rig::Buffer frame);
  void wind_down();
  std::vector<Side*>& sides_of(const Node& node) { return sides_[node.host.number - 1]; }

  Random random_;
  Scenario scenario_{random_};
  Network network_{scenario_.weather, random_, scenario_.nodes.size()};
  Model model_{scenario_};
  Connector connector_{scenario_, random_};
  std::vector<std::vector<Side*>> sides_{scenario_.nodes.size()};  // In the order of their QPNs.
  Time now_{};
  bool trace_;
  Totals& totals_;
};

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

World::World(uint64_t seed, bool trace, Totals& totals)
    : random_(seed), trace_(trace), totals_(totals) {
  for (Link& link : scenario_.links) {
    for (Side& side : link.sides) {
      sides_of(*side.node).push_back(&side);
      const qp::Attributes& attributes = side.attributes;
      note(*side.node,
           "qp {:#x} is {} to {:#x}: mtu {}, psn {}, retry {}, rnr_retry {}, rd_atomic {}",
           raw(side.qp->qpn()), name(link.type), raw(attributes.dest_qpn), attributes.mtu,
           attributes.sq_psn.value(), attributes.retry_count, attributes.rnr_retry,
           attributes.max_rd_atomic);
      side.node->host.bring_up(*side.qp, attributes, side.path,
                               link.uses_cm ? QpState::init : QpState::rts);
    }
  }
}

void World::run() {
  while (!is_done()) {
    Time next = scenario_.actions.empty() ? never : scenario_.actions.begin()->first;
    for (Node& node : scenario_.nodes) next = std::min(next, next_event(node));
    if (next > scenario_.weather.quiet_at() + patience) {
      throw std::logic_error("work is outstanding long after the faults stopped");
    }
    now_ = std::max(next, now_ + scenario_.tick);
    while (!scenario_.actions.empty() && scenario_.actions.begin()->first <= now_) {
      act(scenario_.actions.extract(scenario_.actions.begin()).mapped());
    }
    // A host runs only when it has asked to, so a missed wake-up is a hang.
    for (Node& node : scenario_.nodes) {
      if (next_event(node) <= now_) step(node);
    }
  }
  wind_down();
}

Time World::next_event(Node& node) {
  const transport::Engine& engine = node.host.engine;
  if (engine.is_busy()) return now_;
  Time next = std::min({engine.deadline(), connector_.deadline(node),
                        network_.next_arrival(node.host.number), next_receive(node.shared)});
  for (const Side* side : sides_of(node)) {
    next = std::min({next, next_send(*side), next_receive(side->own)});
  }
  return next;
}

bool World::is_done() const {
  for (const Link& link : scenario_.links) {
    for (const Side& side : link.sides) {
      if (!side.destroyed && side.completed < side.ops.size()) return false;
    }
  }
  return network_.is_empty() && connector_.is_done() && scenario_.actions.empty() &&
         std::ranges::none_of(scenario_.nodes,
                              [](auto& node) { return node.host.engine.is_busy(); });
}

void World::act(const Action& action) {
  using enum Action::Kind;
  Side& side = *action.side;
  rig::Host& host = side.node->host;
  host.engine.begin(now_);
  const QpState before = side.qp->state();
  if (action.kind == pause && before == QpState::rts) host.move(*side.qp, QpState::sqd);
  if (action.kind == resume && before == QpState::sqd) host.move(*side.qp, QpState::rts);
  side.link->cut |= action.kind == fail || action.kind == destroy;
  if (action.kind == fail && side.link->uses_cm) connector_.hang_up(now_, side);
  if (action.kind == fail) host.move(*side.qp, QpState::error);
  if (action.kind == destroy) {
    host.engine.remove(side.qp->endpoint);
    side.destroyed = true;
  }
  note(*side.node, "qp {:#x} goes from {} to {}", raw(side.qp->qpn()), name(before),
       name(side.qp->state()));
  collect(*side.node);
}

void World::step(Node& node) {
  rig::Host& host = node.host;
  post_receives(node.shared);
  for (Side* side : sides_of(node)) {
    post_receives(side->own);
    post_sends(*side);
  }
  if (node.scarce) host.room = random_.pick<size_t>({0, 0, 1, 3, 20});
  if (network_.next_arrival(host.number) < now_ - harmful_backlog) {
    for (Side* side : sides_of(node)) ++side->link->harm;
  }
  std::vector<rig::Buffer> frames = network_.take(now_, host.number, node.burst);
  connector_.run(now_, node, frames);
  host.pass(now_, frames);
  collect(node);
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
    ++totals_.work_requests;
  }
}

// Takes all that a host has produced.
void World::collect(Node& node) {
  for (const Incident& incident : node.host.incidents) {
    note(node, "qp {:#x} psn {}: {} -> {}", raw(incident.qpn.value_or(Qpn{})),
         incident.packet.value_or(PacketId{}).psn.value(), describe(incident.refusal.reason).id,
         name(incident.answer));
  }
  node.host.incidents.clear();
  for (rig::Buffer& frame : node.host.sent) transmit(node, std::move(frame));
  node.host.sent.clear();
  for (Side* side : sides_of(node)) {
    for (const Completion& completion : side->qp->receive_cq.poll()) {
      note(node, "qp {:#x} completes receive {} with status {}", raw(completion.qpn),
           completion.wr_id, static_cast<int>(completion.status));
      model_.on_receive_completion(*side, completion);
    }
    for (const Completion& completion : side->qp->send_cq.poll()) {
      note(node, "qp {:#x} completes wr {} with status {}", raw(completion.qpn), completion.wr_id,
           static_cast<int>(completion.status));
      model_.on_send_completion(*side, completion);
    }
  }
}

void World::transmit(Node& node, rig::Buffer frame) {
  wire::Packet packet;
  if (wire::parse(frame, packet)) throw std::logic_error("a frame does not parse");
  const unsigned to = packet.destination.bytes.back();
  const std::string text = trace_ ? text_of(packet) : "";
  const Fate fate = network_.carry(now_, to, std::move(frame));
  const bool is_rnr = (packet.syndrome & wire::syndrome::kind_mask) == wire::syndrome::rnr;
  if (packet.dest_qpn == gsi_qpn) {
    connector_.harm += fate != Fate::delivered;
    ++totals_.cm_messages;
  } else {
    Link& link = *sides_.at(to - 1).at(raw(packet.dest_qpn) & 0xff)->link;
    link.saw_rnr |= is_rnr;
    link.harm += fate != Fate::delivered;
  }
  totals_.rnr_naks += is_rnr;
  totals_.harmed_frames += fate != Fate::delivered;
  ++totals_.frames;
  constexpr const char* fates[] = {"", "  LOST", "  DUPLICATED", "  DELAYED"};
  note(node, "  > {}{}", text, fates[static_cast<int>(fate)]);
}

// With all work complete the hosts must fall silent. Then their QPs are flushed.
void World::wind_down() {
  now_ += 1s;
  for (Node& node : scenario_.nodes) {
    node.host.room = rig::Host::unlimited;
    node.host.pass(now_);
    if (!node.host.sent.empty()) throw std::logic_error("a host sends with no work outstanding");
    for (Side* side : sides_of(node)) {
      totals_.failed_qps += side->failed;
      totals_.retransmitted += side->qp->endpoint.counters.retransmitted;
      if (!side->destroyed) node.host.move(*side->qp, QpState::error);
    }
    collect(node);
  }
  model_.check_end();
}

}  // namespace

void simulate(uint64_t seed, bool trace, Totals& totals) { World(seed, trace, totals).run(); }

}  // namespace uroce::sim
