// A [[listen]] of the config: it accepts CM connections with no program behind it, gives each a
// QP, and tells the peer where a region is. docs/connections.md has the private data's layout.
#pragma once

#include <deque>
#include <set>

#include "emulator/host/nic_host.hpp"
#include "emulator/targets/regions.hpp"
#include "verbs/cm/rdma_cm.hpp"

namespace uroce::emulator {

class StaticListener final : verbs::Acceptor {
 public:
  StaticListener(EventLoop& loop, NicHost& host, StaticRegions& regions, verbs::RdmaCm& cm,
                 const ListenerConfig& config);

  // Once rdma_cm has the device.
  void listen();
  const ListenerConfig& config() const { return config_; }
  bool has(Qpn qpn) const { return qpns_.contains(qpn); }

 private:
  struct Connection {
    Connection(EventLoop& loop, const qp::Setup& setup, unsigned home)
        : endpoint(setup), lcore(home), timer(loop) {}

    transport::Endpoint endpoint;
    unsigned lcore;
    Timer timer;
    Time heard_at = current_time();  // Of the survey that last found new traffic.
    uint64_t packets = 0;            // As of that survey.
    uint64_t surveyed_packets = 0;   // Its lcore writes this, during a survey.
  };

  void on_request(const verbs::StaticRequest& request) override;
  void on_closed(cm::Id id) override;
  void admit(const verbs::StaticRequest& request);
  void reject(cm::Id id);
  void accept(cm::Id id, const qp::Attributes& attributes);
  void await_first_packet(cm::Id id, Psn first, unsigned checks_left);

  bool is_full() const { return connections_.size() >= config_.max_connections; }
  void survey();
  void end_survey(const std::vector<std::shared_ptr<Connection>>& surveyed);
  // The connection that has been idle for longest, if that is for reclaim_after or more.
  std::optional<cm::Id> reclaimable() const;
  void reclaim(cm::Id id);

  EventLoop& loop_;
  NicHost& host_;
  StaticRegions& regions_;
  verbs::RdmaCm& cm_;
  const ListenerConfig& config_;
  std::map<cm::Id, std::shared_ptr<Connection>> connections_;
  std::set<Qpn> qpns_;
  unsigned next_lcore_ = 0;
  std::deque<verbs::StaticRequest> waiting_;  // For the survey that is under way.
  bool surveying_ = false;
  Timer survey_timer_;
};

}  // namespace uroce::emulator
