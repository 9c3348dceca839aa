// What all the NICs' parts that one thread runs have in common: its buffers, the faults and
// observers around their wires, and the other threads that they have work for.
#pragma once

#include "nic/faults/injector.hpp"
#include "nic/observer.hpp"
#include "nic/stock.hpp"

namespace uroce::nic {

struct Worker {
  explicit Worker(Pool& buffers, FaultMatcher::SpareDraws draws = nullptr)
      : pool(buffers), stock(buffers), faults(buffers, draws) {}

  bool is_watched() const { return !faults.empty() || !observers.empty(); }
  // Each shows a frame to the observers, if there are any, and seals it for them. `crosses_switch`
  // says that its other end is shown too.
  void show_departure(Frame& frame, bool crosses_switch, const Incident* verdict) const;
  void show_arrival(Frame& frame, const Party& party, const Incident* verdict) const;

  Pool& pool;
  Stock stock;
  FaultInjector faults;
  std::vector<FrameObserver*> observers;
  std::vector<uint32_t> shaped_runs;  // Those whose frames cross the switch on links of their own.
  Duration lateness{};                // How late the thread may wake, with no link falling idle.
  // Whoever runs the thread wakes these after a pass, and clears them.
  uint32_t pipelines_to_wake = 0;  // A bit for each index.
  bool has_news_for_agents = false;
};

}  // namespace uroce::nic
