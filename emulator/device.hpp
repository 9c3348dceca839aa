// The running daemon: it puts the port, the lcores, the targets and the control socket together.
#pragma once

#include <set>

#include "emulator/clients/connections.hpp"
#include "emulator/clients/runs.hpp"
#include "emulator/diagnostics/journal.hpp"
#include "emulator/metrics/hw_counters.hpp"
#include "emulator/metrics/server.hpp"
#include "emulator/net/neighbours.hpp"
#include "emulator/targets/static_listener.hpp"
#include "emulator/targets/static_qps.hpp"

namespace uroce::emulator {

class Capture;

struct ServeOptions {
  Config config;
  std::string socket;  // Empty: the user's own.
  std::vector<std::string> eal_arguments;
  bool on_demand = false;  // It stops by itself when nobody uses it.
};

class Device {
 public:
  // Whatever can be wrong with the config is found before any file changes.
  explicit Device(ServeOptions options);
  ~Device();

  // Calls `ready` once frames are being answered, and returns on SIGTERM.
  void run(const Callback& ready);

  const Config& config() const { return options_.config; }
  Journal& journal() { return journal_; }
  Interface& interface() { return interface_; }
  Lcores& lcores() { return lcores_; }
  StaticRegions& regions() { return regions_; }
  StaticQps& qps() { return *qps_; }
  Clients& clients() { return *clients_; }
  verbs::RdmaCm& cm() { return connections_.cm(); }
  Faults& faults() { return faults_; }
  Runs& runs() { return runs_; }
  HwCounters& hw_counters() { return *hw_counters_; }
  std::set<Capture*>& captures() { return captures_; }
  explain::Surroundings surroundings();
  // Stops a daemon that was started on demand and that no program uses. Says whether it did.
  bool yield();

 private:
  void on_port_change(const PortState& before);
  void send_port_state();
  void warn_of_large_mtus();
  void start_serving(const Callback& ready);
  std::string name_of(Qpn qpn) const;
  std::unique_ptr<Session> make_session(protocol::Request kind, const Credentials& peer);

  ServeOptions options_;
  EventLoop loop_;
  StaticRegions regions_;
  std::deque<Listener> listeners_;
  MetricsServer metrics_;
  Journal journal_;
  dpdk::Eal eal_;
  dpdk::Pool pool_;
  std::unique_ptr<dpdk::Port> port_;
  Interface interface_;
  Neighbours neighbours_;
  Lcores lcores_;
  Descriptors descriptors_;
  // The lcores stop before any of the rest goes. What is optional is made in run().
  Faults faults_;
  Connections connections_;
  Runs runs_;
  std::optional<Clients> clients_;
  std::optional<HwCounters> hw_counters_;
  std::set<Capture*> captures_;
  std::deque<StaticListener> static_listeners_;
  std::optional<StaticQps> qps_;
  std::optional<Server> server_;
};

}  // namespace uroce::emulator
