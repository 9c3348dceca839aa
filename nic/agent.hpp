// The part of a NIC that is not in a hurry: it speaks ARP, ND, IGMP, MLD and the CM, with the
// frames that the pipelines steer to it. It tells its host when it is next due.
#pragma once

#include "nic/backplane.hpp"
#include "nic/gsi.hpp"
#include "nic/net/group_reporter.hpp"
#include "nic/net/neighbours.hpp"
#include "nic/worker.hpp"
#include "transport/time_scale.hpp"
#include "transport/wire/icrc_slips.hpp"

namespace uroce::nic {

struct AgentFrame;

class Agent {
 public:
  struct Setup {
    Host& host;
    Backplane& backplane;
    Worker& worker;
    const std::vector<Neighbour>& fixed_neighbours;
    uint64_t guid;
    uint32_t seed;
    const wire::CrcWay& crc;
    transport::TimeScale time_scale{};
  };

  explicit Agent(const Setup& setup);
  Agent(const Agent&) = delete;

  const PortState& port() const { return port_; }
  void set_port(const PortState& port);

  // Each takes only what the pipelines have left by now, so that a flood cannot hold the thread.
  void collect_incidents();
  void collect_frames(Time now);
  void expire(Time now);

  // These three are those of Neighbours.
  void resolve(Time now, const Ip& source, const Ip& destination, const Owner& owner,
               Neighbours::Resolved resolved);
  bool has_route(const Ip& destination) { return neighbours_.has_route(destination); }
  void note_requester(Time now, const Owner& program, const wire::Path& back) {
    neighbours_.note_requester(scale_.on_device(now), program, back);
  }

  // It tells the link of these multicast groups.
  void join(const Ip& group);
  void leave(const Ip& group);

  // After any use of it, call take_cm_events() until that returns none. Unlike the calls above, its
  // own take the device's time.
  cm::Manager& cm() { return gsi_.manager(); }
  std::vector<cm::Event> take_cm_events();

 private:
  void take(Time now, Frame frame, bool was_delayed);
  void hear(Time device_now, const wire::Envelope& frame);
  void send(AgentFrame frame);
  GroupReporter& reporter_for(bool v4) { return v4 ? igmp_ : mld_; }
  void renew_deadline();

  Host& host_;
  Backplane& backplane_;
  Worker& worker_;
  const wire::CrcWay crc_;
  const transport::TimeScale scale_;
  PortState port_;
  wire::SlipFinder slips_;
  Neighbours neighbours_;
  GroupReporter igmp_;
  GroupReporter mld_;
  Gsi gsi_;
  Time deadline_ = never;
};

}  // namespace uroce::nic
