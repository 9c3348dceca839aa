#include "emulator/lcore/lcore.hpp"

#include <pthread.h>

#include "dpdk/scheduling.hpp"
#include "emulator/runtime/spare_memory.hpp"

namespace uroce::emulator {

using namespace std::chrono_literals;

Lcore::Lcore(Crew& crew, unsigned index, nic::Pool& pool)
    : crew_(crew), index_(index), self_(crew.members[index]), worker_(pool, spare_memory::draws) {
  worker_.lateness = 300us;  // It mostly wakes 50 to 100 us late.
  pipelines_.reserve(limits::devices);
  switched_.reserve(limits::devices);
  queues_.reserve(limits::devices);
}

void Lcore::run() {
  pthread_setname_np(pthread_self(), ("uroce-lcore" + std::to_string(index_)).c_str());
  if (!crew_.busy_poll) dpdk::prefer_prompt_wakeups();
  while (crew_.running.load(std::memory_order_relaxed)) {
    const bool worked = pass();
    if (run_tasks() || worked) {
      last_work_ = now_;
    } else if (!crew_.busy_poll) {
      rest();
    }
  }
}

// Returns true if it did something, or the next pass will.
bool Lcore::pass() {
  const Time before = std::exchange(now_, clock_.now());
  if (now_ - before > worker_.lateness && has_timed_links()) [[unlikely]]
    catch_up(before);
  poll_sources();
  has_new_posts_ = false;
  if (switch_ != nullptr) switch_->advance(now_);
  bool worked = false;
  bool held_up = false;
  for (nic::Pipeline* pipeline : pipelines_) {
    worked |= pipeline->pass(now_);
    held_up |= pipeline->is_held_up();
  }
  // Whichever device goes first gets scarce buffers, and room in the switch's queues.
  if (held_up) std::rotate(pipelines_.begin(), pipelines_.begin() + 1, pipelines_.end());
  ring_bells();
  return worked;
}

bool Lcore::has_timed_links() const {
  return switch_ != nullptr &&
         (switch_->settings().link != nic::LinkSettings{} || !worker_.shaped_runs.empty());
}

// Behind programs that spin, the thread can be off its core for milliseconds. A link's time cannot
// be made up for later, and congestion control keeps the queues too short to bridge the gap. So the
// devices on the switch get the passes that they have missed, each at its own time. What has been
// posted or handed over meanwhile must not leave in the past, and ends this. So do links that are
// too fast for the thread.
[[gnu::noinline]] void Lcore::catch_up(Time since) {
  constexpr Duration step = 50us;
  constexpr Duration longest = 10ms;
  constexpr int most_steps = 2 * longest / step;
  constexpr int most_slow_steps = 8;
  Time time = std::max(since, now_ - longest);
  for (int steps = 0, slow = 0; steps < most_steps && slow < most_slow_steps; ++steps) {
    if (has_new_posts_ || std::ranges::any_of(switched_, &nic::Pipeline::has_mail)) return;
    Time due = switch_->deadline();
    for (const nic::Pipeline* pipeline : switched_) due = std::min(due, pipeline->deadline());
    time = std::max(time + step, due);
    if (time >= now_ - step) return;
    switch_->advance(time);
    for (nic::Pipeline* pipeline : switched_) pipeline->pass(time);
    const Time start = std::exchange(now_, clock_.now());
    if (now_ - start > step) ++slow;
  }
}

bool Lcore::poll_sources() {
  bool rung = false;
  for (WorkSource* source : sources_) rung |= source->poll();
  has_new_posts_ |= rung;
  return rung;
}

// A program expects what it posted before a verb to have happened, and a report to cover the
// frames that have arrived. So tasks wait until the program's QPs have had their turn, the frames
// that are then waiting have been taken, and so have the answers to those.
bool Lcore::run_tasks() {
  if (self_.tasks.read_available() == 0) return false;
  std::array<Task*, Crew::max_tasks> popped;
  const auto tasks = std::span(popped).first(self_.tasks.pop(popped.data(), popped.size()));
  poll_sources();
  for (const Task* task : tasks) {
    if (task->client == nullptr) continue;
    pass_until([&, ticket = task->client->latest_ticket()] {
      return task->client->engine().has_served(ticket);
    });
  }
  take_waiting_frames();
  take_waiting_frames();

  for (Task* task : tasks) {
    task->work(*this);
    self_.finished.push(task);
  }
  if (!worker_.faults.empty())
    worker_.faults.sweep([this](unsigned device, Qpn qpn) { return has_qp(device, qpn); });
  worker_.has_news_for_agents = true;
  ring_bells();
  return true;
}

// It also ends if nothing moves.
template <class Condition>
void Lcore::pass_until(Condition holds) {
  while (!holds() && pass() && crew_.running.load(std::memory_order_relaxed)) {
  }
}

void Lcore::take_waiting_frames() {
  std::array<nic::Pipeline::Backlog, limits::devices> backlogs;
  for (const nic::Pipeline* pipeline : pipelines_)
    backlogs[pipeline->device()] = pipeline->backlog();
  pass_until([&] {
    return std::ranges::all_of(pipelines_, [&](const nic::Pipeline* pipeline) {
      return pipeline->has_taken(backlogs[pipeline->device()]);
    });
  });
}

bool Lcore::has_qp(unsigned device, Qpn qpn) const {
  return (*std::ranges::find(pipelines_, device, &nic::Pipeline::device))->engine().find(qpn) !=
         nullptr;
}

void Lcore::ring_bells() {
  if (std::exchange(worker_.has_news_for_agents, false)) crew_.control.ring();
  for (uint32_t& left = worker_.pipelines_to_wake; left != 0; left &= left - 1)
    crew_.members[std::countr_zero(left)].sleeper.wake();
}

// Verbs programs spin, so beside them an idle lcore gives its core up at once. With none, it
// polls a little longer first. Where nothing can wake it, it naps, longer as it stays idle.
void Lcore::rest() {
  using Waking = dpdk::Queue::Waking;
  const Duration idle = now_ - last_work_;
  const bool can_be_woken = std::ranges::all_of(queues_, &dpdk::Queue::can_wake);
  if (sources_.empty() && idle < (can_be_woken ? 20us : 200us)) return;

  bool naps = false;
  bool looks_again = false;
  for (dpdk::Queue* queue : queues_) {
    const Waking waking = queue->begin_sleep(self_.sleeper);
    naps |= waking == Waking::never;
    looks_again |= waking == Waking::after_another_pass;
  }
  if (!looks_again || !pass()) {
    Time until = switch_ != nullptr ? switch_->deadline() : never;
    for (const nic::Pipeline* pipeline : pipelines_) {
      until = std::min(until, pipeline->deadline());
      naps |= pipeline->is_held_up();
    }
    sleep(naps ? std::min(until, now_ + std::clamp<Duration>(idle / 8, 20us, 5ms)) : until);
  }
  for (dpdk::Queue* queue : queues_) queue->end_sleep();
}

void Lcore::sleep(Time until) {
  for (WorkSource* source : sources_) source->set_asleep(true);
  self_.sleeper.announce();
  if (poll_sources() || !crew_.running || self_.tasks.read_available() != 0 ||
      std::ranges::any_of(pipelines_, &nic::Pipeline::has_mail)) {
    self_.sleeper.stay_awake();
  } else {
    ++sleeps_;
    self_.sleeper.sleep(now_, until);
    clock_.synchronize();
  }
  for (WorkSource* source : sources_) source->set_asleep(false);
}

void Lcore::add(nic::Pipeline& pipeline, dpdk::Queue* queue) {
  pipelines_.push_back(&pipeline);
  queue != nullptr ? queues_.push_back(queue) : switched_.push_back(&pipeline);
  pipeline.pass(now_);  // The next task may need it to know the time.
}

void Lcore::add(WorkSource& source) {
  self_.sleeper.watch(source.wake_fd());
  sources_.push_back(&source);
}

void Lcore::remove(WorkSource& source) {
  self_.sleeper.forget(source.wake_fd());
  std::erase(sources_, &source);
}

}  // namespace uroce::emulator
