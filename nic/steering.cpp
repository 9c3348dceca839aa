#include "nic/steering.hpp"

#include "nic/screening.hpp"

namespace uroce::nic {

[[gnu::noinline]] bool Steering::steer(Frame& frame, const wire::Packet& packet,
                                       const Objection& parsed) {
  frame.steered = true;
  if (parsed || packet.dest_qpn == gsi_qpn) {
    const Objection refusal = check_addresses(packet, parsed, state_.port);
    if (!refusal) {
      to_agent(state_.mailbox.for_cm, frame, "connection manager's");
      return true;
    }
    if (refusal->reason == Reason::not_roce && is_for_neighbours(packet)) {
      to_agent(state_.mailbox.for_neighbours, frame, "ARP, ND and ping");
      return true;
    }
  }
  if (is_alone_ || !packet.has_bth) return false;
  // Any pipeline may have members of a multicast group, so each gets a copy.
  if (packet.dest_qpn == multicast_qpn) {
    for (unsigned other = 0; other < state_.mailbox.lanes.size(); ++other) {
      if (other != state_.index) to_pipeline(other, state_.worker.pool.copy(frame));
    }
    return false;
  }
  const unsigned home =
      state_.backplane.directory.pipeline_of(packet.dest_qpn).value_or(state_.index);
  if (home != state_.index) to_pipeline(home, frame);
  return home != state_.index;
}

bool Steering::lanes_have_room() const {
  return std::ranges::all_of(state_.backplane.mailboxes, [&](Mailbox& other) {
    return other.lanes[state_.index].received.write_available() >= 2 * max_burst;
  });
}

void Steering::to_pipeline(unsigned pipeline, const Frame& frame) {
  Mailbox::Lane& lane = state_.backplane.mailboxes[pipeline].lanes[state_.index];
  if (frame.buffer != nullptr && lane.received.push(frame)) {
    ++state_.counters.handed_over;
    state_.worker.pipelines_to_wake |= 1U << pipeline;
    return;
  }
  if (frame.buffer != nullptr) state_.worker.pool.free(frame);
  state_.reporter.report_full("hand-over");
}

template <class AgentsQueue>
void Steering::to_agent(AgentsQueue& queue, const Frame& frame, const char* name) {
  state_.worker.has_news_for_agents = true;
  if (queue.push(frame)) return;
  state_.worker.pool.free(frame);
  state_.reporter.report_full(name);
}

}  // namespace uroce::nic
