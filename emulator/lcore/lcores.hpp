// The running lcores, as the control thread sees them. Nothing here blocks but stop().
#pragma once

#include "dpdk/eal.hpp"
#include "emulator/lcore/lcore.hpp"
#include "emulator/runtime/event_loop.hpp"
#include "nic/agent.hpp"

namespace uroce::emulator {

class Lcores {
 public:
  // `ports` is how many devices have a DPDK port.
  static unsigned buffers_needed(unsigned lcores, unsigned ports);

  Lcores(EventLoop& loop, dpdk::Eal& eal, nic::Pool& pool, unsigned count, bool busy_poll);
  ~Lcores() { stop(); }

  // Tasks may be posted before this.
  void start();
  // Once this returns, no lcore touches anything. Unfinished tasks are dropped.
  void stop();

  unsigned size() const { return static_cast<unsigned>(lcores_.size()); }
  bool is_running() const { return crew_.running; }
  // Only that lcore may use it.
  nic::Worker& worker(unsigned lcore) { return lcores_[lcore].worker(); }
  // The control thread's own.
  nic::Worker& agents_worker() { return agents_worker_; }
  // From now on it gets what its pipelines leave for it.
  void add(nic::Agent& agent) { agents_.push_back(&agent); }

  // Tasks for one lcore run in the order in which they were posted.
  void post(unsigned lcore, Task task);
  // Runs `work(lcore, index)` on every lcore, and then `done` once.
  void post_to_all(const std::function<void(Lcore&, unsigned)>& work, Callback done = {});
  // The frames of these runs, and no others, are to cross the switch on such links.
  void shape_runs(nic::Switch& fabric, const nic::LinkSettings& link,
                  const std::vector<uint32_t>& runs);
  // Runs `done` once every lcore has run the tasks so far, and its incidents so far are reported.
  void when_caught_up(Callback done) {
    post_to_all([](Lcore&, unsigned) {}, std::move(done));
  }
  // Runs `done` once the frames that have arrived are with their own lcores, so that the next task
  // of each covers them.
  void when_handed_over(Callback done) { size() == 1 ? done() : when_caught_up(std::move(done)); }

 private:
  struct Backlog {
    std::deque<Task> tasks;  // Posted and not yet done, oldest first.
    size_t submitted = 0;    // How many of them the lcore has been given.
  };

  void submit(unsigned lcore);
  void collect();
  void finish_tasks(unsigned lcore, size_t count);

  EventLoop& loop_;
  dpdk::Eal& eal_;
  Crew crew_;
  std::deque<Lcore> lcores_;
  nic::Worker agents_worker_;
  std::vector<nic::Agent*> agents_;
  std::vector<Backlog> backlogs_;
  Waiter bell_;
  bool started_ = false;
};

}  // namespace uroce::emulator
