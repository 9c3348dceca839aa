#include "nic/agent.hpp"

#include "nic/pipeline.hpp"
#include "nic/screening.hpp"

namespace uroce::nic {

Agent::Agent(const Setup& setup)
    : host_(setup.host),
      backplane_(setup.backplane),
      worker_(setup.worker),
      crc_(setup.crc),
      scale_(setup.time_scale),
      neighbours_(host_, port_, setup.fixed_neighbours,
                  [this](FrameBytes frame) { send({std::move(frame)}); }),
      igmp_(port_, true, setup.seed, [this](FrameBytes frame) { send({std::move(frame)}); }),
      mld_(port_, false, ~setup.seed, [this](FrameBytes frame) { send({std::move(frame)}); }),
      gsi_(host_, cm::Manager(setup.guid, setup.seed), crc_,
           [this](FrameBytes frame, wire::Reach reach, const Owner& owner) {
             send({std::move(frame), reach, owner, true});
           }) {}

void Agent::set_port(const PortState& port) {
  const bool came_up = port.up && !port_.up;
  port_ = port;
  cm().set_pkey(port.pkey);
  if (!came_up) return;
  igmp_.join_all_again();
  mld_.join_all_again();
  renew_deadline();
}

void Agent::collect_incidents() {
  for (Mailbox& mailbox : backplane_.mailboxes) {
    for (size_t left = mailbox.incidents.read_available(); left != 0; --left) {
      mailbox.incidents.consume_one(
          [this](const Incident& incident) { host_.attempt([&] { host_.record(incident); }); });
    }
  }
}

void Agent::collect_frames(Time now) {
  const auto drain = [&](auto& queue) {
    Frame frame;
    for (size_t left = queue.read_available(); left != 0 && queue.pop(frame); --left)
      host_.attempt([&] { take(now, frame, false); });
  };
  for (Mailbox& mailbox : backplane_.mailboxes) {
    drain(mailbox.for_neighbours);
    drain(mailbox.for_cm);
  }
  renew_deadline();
}

// Only this thread knows whose a CM frame is, so the frame meets the faults and observers here.
void Agent::take(Time now, Frame frame, bool was_delayed) {
  wire::Packet packet;
  const Objection parsed = wire::parse(frame.bytes(), packet);
  Party party{.qpn = packet.dest_qpn, .device = backplane_.device};
  const auto free_frame = [this](const Frame* spent) { worker_.pool.free(*spent); };
  std::unique_ptr<const Frame, decltype(free_frame)> owned(&frame, free_frame);
  if (!parsed && worker_.is_watched()) {
    party.owner = host_.cm_owner(packet);
    if (!was_delayed &&
        !worker_.faults.lets_pass(frame, packet, {Direction::rx, party}, now,
                                  [this](const Incident& met) { host_.report(met); }))
      return static_cast<void>(owned.release());
  }

  std::optional<Incident> verdict;
  const auto refuse = [&](const Refusal& refusal) {
    const Incident incident = screening_incident(refusal, packet, nullptr, slips_, now);
    if (describe(refusal.reason).volume != Volume::counted) verdict = incident;
    host_.report(incident);
  };
  const bool is_for_cm = !parsed && !frame.label.has_order() &&
                         passes_screening(frame, packet, parsed, port_, crc_, refuse);
  worker_.show_arrival(frame, party, verdict ? &*verdict : nullptr);
  const Time device_now = scale_.on_device(now);
  if (parsed) hear(device_now, packet);
  if (!is_for_cm) return;
  gsi_.receive(device_now, packet, frame.looped, port_.mac);
  host_.on_cm_activity();
}

void Agent::hear(Time device_now, const wire::Envelope& frame) {
  const auto vlan_id = [](uint32_t vlan) { return vlan & 0xfff; };
  const auto query = parse_query(frame);
  if (query && vlan_id(frame.vlan) == vlan_id(port_.vlan))
    return reporter_for(query->v4).on_query(device_now, *query);
  if (port_.disabled || !neighbours_.on_frame(device_now, frame))
    host_.report({{Reason::not_roce}});
}

void Agent::expire(Time now) {
  deadline_ = never;
  std::vector<Frame> due;
  host_.attempt([&] {
    worker_.faults.release(backplane_.device, Direction::rx, now,
                           [&](const Frame& frame, wire::Reach) {
                             due.push_back(frame);
                             return true;
                           });
  });
  for (const Frame& frame : due) host_.attempt([&] { take(now, frame, true); });
  const Time device_now = scale_.on_device(now);
  host_.attempt([&] {
    neighbours_.expire(device_now);
    igmp_.expire(device_now);
    mld_.expire(device_now);
  });
  if (cm().deadline() <= device_now) {
    host_.attempt([&] { cm().expire(device_now); });
    host_.attempt([&] { host_.on_cm_activity(); });
  }
  renew_deadline();
}

void Agent::resolve(Time now, const Ip& source, const Ip& destination, const Owner& owner,
                    Neighbours::Resolved resolved) {
  neighbours_.resolve(scale_.on_device(now), source, destination, owner, std::move(resolved));
  renew_deadline();
}

void Agent::join(const Ip& group) {
  reporter_for(group.is_v4()).join(group);
  renew_deadline();
}

void Agent::leave(const Ip& group) {
  reporter_for(group.is_v4()).leave(group);
  renew_deadline();
}

std::vector<cm::Event> Agent::take_cm_events() {
  std::vector<cm::Event> events = gsi_.take_events();
  renew_deadline();
  return events;
}

void Agent::send(AgentFrame frame) {
  host_.post(0, [frame = std::move(frame)](Pipeline& pipeline) { pipeline.send(frame); });
}

void Agent::renew_deadline() {
  const Time own =
      std::min({neighbours_.deadline(), igmp_.deadline(), mld_.deadline(), cm().deadline()});
  const Time next = std::min(scale_.on_host(own), worker_.faults.next_release(backplane_.device));
  if (next != deadline_) host_.set_deadline(deadline_ = next);
}

}  // namespace uroce::nic
