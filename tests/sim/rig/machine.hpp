// The threads of one daemon, taking turns under a fake clock. Each sleeps by the daemon's rules,
// so a wake-up that a NIC forgets is a hang here too.
#pragma once

#include <deque>

#include "nic/nic.hpp"
#include "nic/switch.hpp"
#include "tests/sim/rig/heap_pool.hpp"

namespace uroce::rig {

class Machine {
 public:
  explicit Machine(unsigned lcores = 1, const nic::SwitchSettings& settings = {},
                   uint64_t seed = 0);

  std::vector<nic::Worker*> workers();
  nic::Worker& agents_worker() { return agents_worker_; }
  // The NIC's host keeps `agent_due` up to date.
  void add(nic::Nic& nic, Time& agent_due);
  void wake(unsigned lcore) { lcores_[lcore].is_awake = true; }
  void post(unsigned lcore, std::function<void()> task);

  // Each of these is for all threads.
  void set_faults(const nic::FaultRules& rules);
  void set_observer(nic::FrameObserver* observer);
  void shape_runs(const nic::LinkSettings& link, const std::vector<uint32_t>& runs);
  // How late step() may come, with no link falling idle. It starts as 2 us.
  void set_lateness(Duration lateness);
  // Leaves each lcore, and the pool, only this many buffers.
  void ration(size_t buffers);

  // When a thread is next due, if nothing wakes it.
  Time deadline() const;
  // No thread is awake, and no fault or link holds a frame or keeps one waiting.
  bool is_idle() const;
  // Each thread that is due by `now` has one turn.
  void step();
  // Steps until all threads sleep, a microsecond apart. Throws std::logic_error if they never do.
  void settle();
  // For an idle machine. Throws std::logic_error unless every buffer has come back.
  void check_buffers();

  Time now{};
  HeapPool pool;
  nic::Switch fabric;

 private:
  struct Lcore {
    explicit Lcore(nic::Pool& buffers) : worker(buffers) {}

    nic::Worker worker;
    std::vector<nic::Pipeline*> pipelines;
    std::vector<std::function<void()>> tasks;
    bool is_awake = false;
  };

  Time deadline_of(const Lcore& lcore) const;
  void run(Lcore& lcore);
  void restock(nic::Stock& stock, size_t buffers);

  std::deque<Lcore> lcores_;
  nic::Worker agents_worker_{pool};
  std::vector<std::pair<nic::Agent*, Time*>> agents_;
};

}  // namespace uroce::rig
