#include "tests/sim/rig/machine.hpp"

#include <bit>
#include <stdexcept>
#include <utility>

namespace uroce::rig {

Machine::Machine(unsigned lcores, const nic::SwitchSettings& settings, uint64_t seed)
    : fabric(pool, settings, seed) {
  for (unsigned i = 0; i < lcores; ++i) lcores_.emplace_back(pool);
  set_lateness(std::chrono::microseconds(2));
}

std::vector<nic::Worker*> Machine::workers() {
  std::vector<nic::Worker*> all;
  all.reserve(lcores_.size());
  for (Lcore& lcore : lcores_) all.push_back(&lcore.worker);
  return all;
}

void Machine::add(nic::Nic& nic, Time& agent_due) {
  agents_.emplace_back(&nic.agent(), &agent_due);
  for (unsigned i = 0; i < lcores_.size(); ++i) {
    lcores_[i].pipelines.push_back(&nic.pipeline(i));
    nic.pipeline(i).start_receiving();
  }
}

void Machine::post(unsigned lcore, std::function<void()> task) {
  lcores_[lcore].tasks.push_back(std::move(task));
  wake(lcore);
}

void Machine::set_faults(const nic::FaultRules& rules) {
  for (Lcore& lcore : lcores_) lcore.worker.faults.set(rules);
  agents_worker_.faults.set(rules);
}

void Machine::set_observer(nic::FrameObserver* observer) {
  agents_worker_.observers.assign(observer != nullptr ? 1 : 0, observer);
  for (Lcore& lcore : lcores_) lcore.worker.observers = agents_worker_.observers;
}

void Machine::shape_runs(const nic::LinkSettings& link, const std::vector<uint32_t>& runs) {
  fabric.advance(now);
  if (!runs.empty()) fabric.set_run_link(link);
  for (Lcore& lcore : lcores_) {
    lcore.worker.shaped_runs = runs;
    run(lcore);
  }
}

void Machine::set_lateness(Duration lateness) {
  for (Lcore& lcore : lcores_) lcore.worker.lateness = lateness;
}

void Machine::ration(size_t buffers) {
  for (Lcore& lcore : lcores_) restock(lcore.worker.stock, buffers);
  pool.room = buffers;
}

void Machine::restock(nic::Stock& stock, size_t buffers) {
  for (pool.room = 0; stock.has_spare();) pool.free(pool.frame_at(stock.take(), 0));
  pool.room = buffers;
  for (uint8_t* data = nullptr; pool.take({&data, 1});) stock.put_back(data);
}

// The first lcore runs the switch.
Time Machine::deadline_of(const Lcore& lcore) const {
  if (lcore.is_awake) return Time{};
  Time next = &lcore == &lcores_.front() ? fabric.deadline() : never;
  for (const nic::Pipeline* pipeline : lcore.pipelines) next = std::min(next, pipeline->deadline());
  return next;
}

Time Machine::deadline() const {
  Time next = never;
  for (const Lcore& lcore : lcores_) next = std::min(next, deadline_of(lcore));
  for (const auto& [agent, due] : agents_) next = std::min(next, *due);
  return next;
}

bool Machine::is_idle() const {
  return agents_worker_.faults.next_release() == never && !fabric.has_timed_frames() &&
         std::ranges::all_of(lcores_, [](const Lcore& lcore) {
           return !lcore.is_awake && lcore.worker.faults.next_release() == never &&
                  std::ranges::none_of(lcore.pipelines, &nic::Pipeline::waits_for_link);
         });
}

void Machine::step() {
  bool has_news = false;
  for (Lcore& lcore : lcores_) {
    if (deadline_of(lcore) <= now) run(lcore);
    has_news |= std::exchange(lcore.worker.has_news_for_agents, false);
  }
  for (const auto& [agent, due] : agents_) {
    if (has_news) {
      agent->collect_incidents();
      agent->collect_frames(now);
    }
    if (*due > now) continue;
    *due = never;
    agent->expire(now);
  }
}

void Machine::run(Lcore& lcore) {
  std::vector<nic::Pipeline*>& pipelines = lcore.pipelines;
  bool worked = !lcore.tasks.empty();
  bool held_up = false;
  if (&lcore == &lcores_.front()) fabric.advance(now);
  for (nic::Pipeline* pipeline : pipelines) {
    worked |= pipeline->pass(now);
    held_up |= pipeline->is_held_up();
  }
  if (held_up) std::rotate(pipelines.begin(), pipelines.begin() + 1, pipelines.end());
  for (const auto& task : std::exchange(lcore.tasks, {})) task();
  lcore.is_awake = worked || held_up || std::ranges::any_of(pipelines, &nic::Pipeline::has_mail);
  for (uint32_t& left = lcore.worker.pipelines_to_wake; left != 0; left &= left - 1)
    wake(std::countr_zero(left));
}

void Machine::settle() {
  for (int left = 100000; deadline() <= now; now += std::chrono::microseconds(1)) {
    if (--left == 0) throw std::logic_error("a machine never comes to rest");
    step();
  }
}

void Machine::check_buffers() {
  for (Lcore& lcore : lcores_) restock(lcore.worker.stock, 0);
  if (pool.lent() != 0) throw std::logic_error(std::to_string(pool.lent()) + " buffers leaked");
}

}  // namespace uroce::rig
