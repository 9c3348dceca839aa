// The running lcores, as the control thread sees them. Nothing here blocks but stop().
#pragma once

#include "dpdk/eal.hpp"
#include "emulator/lcore/lcore.hpp"
#include "emulator/runtime/event_loop.hpp"

namespace uroce::emulator {

class Lcores {
 public:
  using Work = std::function<void(Lcore&)>;
  using Done = std::function<void()>;

  // What the lcores pass to the control thread. A packet lasts only for the call.
  struct Handlers {
    std::function<void(const Incident&)> incident;
    std::function<void(const wire::Envelope&)> neighbour_frame;
    std::function<void(const wire::Packet&, wire::Reach from)> cm_packet;
    std::function<Owner(const wire::Packet&)> cm_owner;
  };

  static unsigned buffers_needed(unsigned lcores);

  Lcores(EventLoop& loop, dpdk::Eal& eal, dpdk::Pool& pool, dpdk::Port* port, unsigned count,
         bool busy_poll, Handlers handlers);
  ~Lcores() { stop(); }

  unsigned size() const { return static_cast<unsigned>(lcores_.size()); }
  bool is_running() const { return fabric_.running; }
  QpDirectory& directory() { return fabric_.directory; }

  // Tasks for one lcore run in the order in which they were posted.
  void post(unsigned lcore, Work work, Done done = {});
  // Runs `work(lcore, index)` on every lcore, and then `done` once.
  void post_to_all(const std::function<void(Lcore&, unsigned)>& work, Done done = {});
  // Runs `done` once every lcore has run the tasks so far, and its incidents so far are reported.
  void when_caught_up(Done done) {
    post_to_all([](Lcore&, unsigned) {}, std::move(done));
  }
  void send_frame(std::vector<uint8_t> frame, wire::Reach reach, const Owner& owner = {});

  // Once this returns, no lcore touches anything. Unfinished tasks are dropped.
  void stop();

 private:
  struct Backlog {
    std::deque<Task> tasks;  // Posted and not yet done, oldest first.
    size_t submitted = 0;    // How many of them the lcore has been given.
  };

  void submit(unsigned lcore);
  void collect();
  void collect_frames(unsigned lcore);

  EventLoop& loop_;
  dpdk::Eal& eal_;
  Fabric fabric_;
  Handlers handlers_;
  std::deque<Lcore> lcores_;
  std::vector<Backlog> backlogs_;
  Waiter bell_;
};

}  // namespace uroce::emulator
