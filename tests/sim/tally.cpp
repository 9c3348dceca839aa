#include "tests/sim/tally.hpp"

#include <fmt/format.h>

namespace uroce::sim {

void Tally::on_incident(const Incident& incident) {
  if (incident.refusal.reason != Reason::retransmitted) return;
  const std::string_view after = incident.refusal.field;
  probes_ += after.starts_with("a silence");
  repeated_repairs_ += after.starts_with("another");
}

// The peer has yet to execute all that lies between the PSN that it expects and this one.
void Tally::on_request(const Side& sender, const wire::Packet& request) {
  const Psn expected = sender.peer->qp->endpoint.expected_psn();
  beyond_usual_window_ += sender.link->type == QpType::rc && sender.peer->open &&
                          !sender.peer->is_down() &&
                          classify(request.psn, expected) == PsnOrder::ahead &&
                          request.psn.since(expected) > sender.node->tuning.qp_window;
}

void Tally::add_to(Totals& totals, Scenario& scenario, const Script& script) const {
  using Counters = nic::PortCounters;
  totals["work requests"] += work_requests;
  totals["frames on the network"] += scenario.on_switch ? 0 : frames;
  totals["frames on the switch"] += scenario.on_switch ? frames : 0;
  totals["frames harmed by the weather"] += harmed_frames;
  totals["frames looped back"] += scenario.count(&Counters::looped_frames);
  totals["frames handed to another pipeline"] += scenario.count(&Counters::handed_over);
  totals["frames dropped at a disabled port"] += scenario.count(Reason::device_down);
  for (const Node& node : scenario.nodes) {
    const nic::QueueCounters queue = scenario.on_switch ? node.host.queue() : nic::QueueCounters{};
    totals["frames dropped by the switch"] += queue.drops;
    totals["pauses by the switch"] += queue.pauses;
  }
  totals["pauses for room to send"] += scenario.count(&Counters::tx_pauses);
  totals["RNR NAKs"] += rnr_naks;
  totals["CM messages"] += cm_messages;
  totals["ARP frames"] += arp_frames;
  totals["ND frames"] += nd_frames;
  using enum nic::FaultAction;
  for (const auto action : {drop, duplicate, delay, reorder, corrupt, ecn, rnr, nak, fail_qp})
    totals[std::string("scripted faults: ") + name(action)] += script.applied(action);
  totals["page faults"] += scenario.count(Reason::page_faulted);
  totals["faults on unmapped pages"] += scenario.count(Reason::page_unmapped);
  for (const Node& node : scenario.nodes)
    totals["persistent Flushes"] += node.pager.persisted.size();
  for (const Link& link : scenario.links)
    totals["work requests on XRC"] += link.is_xrc ? link.sides[0].completed : 0;
  add_recovery(totals, scenario);
}

void Tally::add_recovery(Totals& totals, Scenario& scenario) const {
  totals["packets kept after a gap"] += scenario.count(Reason::packet_kept);
  totals["probes"] += probes_;
  totals["repairs that were repeated"] += repeated_repairs_;
  totals["requests sent in a grown window"] += beyond_usual_window_;
  const auto kind = [](const Side& side) {
    return side.node->tuning.is_selective() ? "selective" : "go-back-N";
  };
  for (const Link& link : scenario.links) {
    for (const Side& side : link.sides) {
      const transport::Counters& counters = side.qp->endpoint.counters;
      totals["QPs that ended in an error"] += side.failed;
      totals["CNPs"] += counters.cnps;
      totals[fmt::format("frames retransmitted: {} to {}", kind(side), kind(*side.peer))] +=
          counters.retransmitted;
    }
  }
}

}  // namespace uroce::sim
