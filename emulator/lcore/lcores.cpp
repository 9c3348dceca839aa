#include "emulator/lcore/lcores.hpp"

#include "emulator/runtime/spare_memory.hpp"

namespace uroce::emulator {

// Each lcore's own, the ports' descriptors and TX rings, and the lanes between lcores. Should the
// lanes of many lcores or the queues of many devices all fill at once, senders pause until buffers
// come back.
unsigned Lcores::buffers_needed(unsigned lcores, unsigned ports) {
  constexpr unsigned of_a_port = 2 * dpdk::Port::descriptors;
  const unsigned of_further_ports = (std::max(ports, 1U) - 1) * (of_a_port + 512);
  return lcores * (Lcore::buffers_needed + of_a_port + of_further_ports) + (lcores - 1) * 1024;
}

Lcores::Lcores(EventLoop& loop, dpdk::Eal& eal, nic::Pool& pool, unsigned count, bool busy_poll)
    : loop_(loop),
      eal_(eal),
      crew_(count, busy_poll),
      agents_worker_(pool, spare_memory::draws),
      backlogs_(count),
      bell_(loop, crew_.control.fd()) {
  for (unsigned i = 0; i < count; ++i) lcores_.emplace_back(crew_, i, pool);
  agents_.reserve(limits::devices);
  bell_.when_readable([this] { collect(); });
}

void Lcores::start() {
  started_ = true;
  eal_.launch([this](unsigned index) { lcores_[index].run(); });
}

void Lcores::stop() {
  if (!crew_.running.exchange(false)) return;
  for (Crew::Member& member : crew_.members) member.sleeper.wake();
  if (started_) eal_.join();
  backlogs_.assign(size(), {});
}

void Lcores::post(unsigned lcore, Task task) {
  if (!crew_.running) return;
  backlogs_[lcore].tasks.push_back(std::move(task));
  submit(lcore);
}

void Lcores::post_to_all(const std::function<void(Lcore&, unsigned)>& work, Callback done) {
  const auto state = std::make_shared<std::pair<unsigned, Callback>>(size(), std::move(done));
  for (unsigned index = 0; index < size(); ++index) {
    post(index, {[work, index](Lcore& lcore) { work(lcore, index); },
                 [state] {
                   if (--state->first == 0 && state->second) state->second();
                 }});
  }
}

// Each lcore gets a list that was made here, as it must not run out of memory. The links stay as
// they are after the last run, whose final frames are still on them.
void Lcores::shape_runs(nic::Switch& fabric, const nic::LinkSettings& link,
                        const std::vector<uint32_t>& runs) {
  const auto lists = std::make_shared<std::vector<std::vector<uint32_t>>>(size(), runs);
  post_to_all([&fabric, link, lists](Lcore& lcore, unsigned index) {
    if (index == 0 && !lists->front().empty()) fabric.set_run_link(link);
    lcore.worker().shaped_runs.swap((*lists)[index]);
  });
}

// No more are out at once than either queue holds, so neither side ever waits for room.
void Lcores::submit(unsigned lcore) {
  Backlog& backlog = backlogs_[lcore];
  Crew::Member& member = crew_.members[lcore];
  const size_t wanted = std::min(backlog.tasks.size(), Crew::max_tasks);
  if (backlog.submitted == wanted) return;
  while (backlog.submitted < wanted) member.tasks.push(&backlog.tasks[backlog.submitted++]);
  member.sleeper.wake();
}

// Takes only what is there now, so that a flood cannot keep the control thread from its sockets.
void Lcores::collect() {
  bell_.when_readable([this] { collect(); });
  crew_.control.answer();
  // Counted first, so that a task's answer follows every incident and frame from before it.
  std::array<size_t, limits::lcores> finished{};
  for (unsigned lcore = 0; lcore < size(); ++lcore)
    finished[lcore] = crew_.members[lcore].finished.read_available();
  for (nic::Agent* agent : agents_) {
    agent->collect_incidents();
    if (backlogs_[0].tasks.size() < 4 * Crew::max_tasks) {
      loop_.attempt([&] { agent->collect_frames(current_time()); });
    } else {
      crew_.control.ring();  // Their answers would only pile up.
    }
  }
  for (unsigned lcore = 0; lcore < size(); ++lcore) finish_tasks(lcore, finished[lcore]);
}

void Lcores::finish_tasks(unsigned lcore, size_t count) {
  Backlog& backlog = backlogs_[lcore];
  for (; count != 0; --count) {
    crew_.members[lcore].finished.pop();
    const Task task = std::move(backlog.tasks.front());
    backlog.tasks.pop_front();
    --backlog.submitted;
    if (task.done) loop_.attempt(task.done);
  }
  submit(lcore);
}

}  // namespace uroce::emulator
