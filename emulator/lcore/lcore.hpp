// One polling thread. It gives its pipelines passes, runs the control thread's tasks between
// them, and sleeps when there is nothing to do.
#pragma once

#include "dpdk/clock.hpp"
#include "dpdk/port.hpp"
#include "dpdk/sleeper.hpp"
#include "emulator/lcore/crew.hpp"
#include "nic/pipeline.hpp"
#include "nic/switch.hpp"

namespace uroce::emulator {

// A client's doorbells.
class WorkSource {
 public:
  virtual ~WorkSource() = default;
  // Passes on the doorbells that were rung, and returns true if there were any.
  virtual bool poll() = 0;
  // Where they go, and the ticket of the latest.
  virtual const transport::Engine& engine() const = 0;
  virtual uint64_t latest_ticket() const = 0;
  // While the lcore is asleep, ringing must also write to wake_fd().
  virtual void set_asleep(bool asleep) = 0;
  virtual int wake_fd() const = 0;
};

class Lcore {
 public:
  // The most that one lcore holds in its rings and caches, for one port.
  static constexpr unsigned buffers_needed = 3072;

  Lcore(Crew& crew, unsigned index, nic::Pool& pool);

  // Returns once the crew stops running.
  void run();

  // The rest is for tasks.
  nic::Worker& worker() { return worker_; }
  uint64_t sleeps() const { return sleeps_; }
  // `queue` is the pipeline's wire, if that is a port's.
  void add(nic::Pipeline& pipeline, dpdk::Queue* queue);
  // From now on it keeps the switch's time.
  void drive(nic::Switch& fabric) { switch_ = &fabric; }
  void add(WorkSource& source);
  void remove(WorkSource& source);

 private:
  bool pass();
  bool has_timed_links() const;
  void catch_up(Time since);
  bool poll_sources();
  bool run_tasks();
  template <class Condition>
  void pass_until(Condition holds);
  void take_waiting_frames();
  bool has_qp(unsigned device, Qpn qpn) const;
  void ring_bells();
  void rest();
  void sleep(Time until);

  Crew& crew_;
  const unsigned index_;
  Crew::Member& self_;
  nic::Worker worker_;
  std::vector<nic::Pipeline*> pipelines_;
  std::vector<nic::Pipeline*> switched_;  // Those with no queue. On the first lcore, the switch's.
  std::vector<dpdk::Queue*> queues_;
  std::vector<WorkSource*> sources_;
  nic::Switch* switch_ = nullptr;
  dpdk::Clock clock_;
  Time now_{};
  Time last_work_{};
  uint64_t sleeps_ = 0;
  bool has_new_posts_ = false;  // A doorbell has been passed on since the last pass.
};

}  // namespace uroce::emulator
