#include "emulator/lcore/lcore.hpp"

#include <pthread.h>

#include "dpdk/scheduling.hpp"

namespace uroce::emulator {

using namespace std::chrono_literals;

Lcore::Lcore(Fabric& fabric, unsigned index)
    : fabric_(fabric),
      index_(index),
      lcores_(static_cast<unsigned>(fabric.mailboxes.size())),
      has_queue_(fabric.port != nullptr && index < fabric.port->queues()),
      link_(has_queue_ ? fabric.port->link_end() : nullptr),
      mailbox_(fabric.mailboxes[index]) {
  in_use_.reserve((lcores_ + 4) * dpdk::Pool::max_burst);
  spare_.reserve(2 * transport::Burst::max_frames);
  if (has_queue_ && !fabric.busy_poll) {
    port_fd_ = fabric.port->wake_fd(index);
    can_sleep_ = port_fd_ >= 0;
  }
}

void Lcore::run() {
  pthread_setname_np(pthread_self(), ("uroce-lcore" + std::to_string(index_)).c_str());
  if (!fabric_.busy_poll) dpdk::prefer_prompt_wakeups();
  while (fabric_.running.load(std::memory_order_relaxed)) {
    const bool worked = pass();
    if (run_tasks() || worked) {
      last_work_ = now_;
    } else if (!fabric_.busy_poll) {
      rest();
    }
  }
}

// Returns true if it did something, or the next pass will.
bool Lcore::pass() {
  now_ = clock_.now();
  paused_ = false;
  engine_.begin(now_);
  poll_sources();
  size_t frames = receive_all();
  frames += engine_.finish();
  // A program may be waiting on a lone request that loops back, and then on its answer. Beside
  // other lcores, receive_all() must first see that there is room to hand it over.
  for (int hops = 0; hops < 2 && loop_ring_.size() == 1 && lcores_ == 1; ++hops) {
    frames += receive_looped();
    frames += engine_.finish();
  }
  frames += transmit();
  if (!in_use_.empty()) fabric_.pool.recycle(in_use_, spare_);
  in_use_.clear();
  ring_bells();
  return frames != 0 || (engine_.is_busy() && !paused_);
}

bool Lcore::poll_sources() {
  bool rung = false;
  for (WorkSource* source : sources_) rung |= source->poll(engine_);
  return rung;
}

bool Lcore::run_tasks() {
  size_t count = mailbox_.tasks.read_available();
  if (count == 0) return false;
  // A program expects what it posted before a verb to have happened: a request, its execution
  // and its ACK take a pass each.
  for (int passes = 0; passes < 6 && pass(); ++passes) {
  }
  for (Task* task = nullptr; count != 0 && mailbox_.tasks.pop(task); --count) {
    task->work(*this);
    mailbox_.finished.push(task);
  }
  if (hooked_) faults_.sweep([this](Qpn qpn) { return engine_.find(qpn) != nullptr; });
  wake_control_ = true;
  ring_bells();
  return true;
}

void Lcore::ring_bells() {
  if (std::exchange(wake_control_, false)) fabric_.control.ring();
  lcores_to_wake_ |= engine_.take_callees();
  for (; lcores_to_wake_ != 0; lcores_to_wake_ &= lcores_to_wake_ - 1) {
    fabric_.mailboxes[std::countr_zero(lcores_to_wake_)].sleeper.wake();
  }
}

bool Lcore::has_mail() {
  return !fabric_.running || mailbox_.tasks.read_available() != 0 || engine_.is_called() ||
         std::ranges::any_of(mailbox_.lanes, [&](const Mailbox::Lane& lane) {
           return lane.received.read_available() != 0 ||
                  (lane.to_send.read_available() != 0 && tx_ring_.room() != 0);
         });
}

// Verbs programs spin, so beside them an idle lcore gives its core up at once. With none, it
// polls a little longer first. Where nothing can wake it, it naps, longer as it stays idle.
void Lcore::rest() {
  const Duration idle = now_ - last_work_;
  if (sources_.empty() && idle < (can_sleep_ ? 20us : 200us)) return;
  if (link_ != nullptr) {
    link_->set_asleep(true);
    if (pass()) return link_->set_asleep(false);
  }
  watch_port(true);
  Time until = std::min(engine_.deadline(), next_release_);
  if (!can_sleep_ || paused_ || !tx_ring_.empty()) {
    until = std::min(until, now_ + std::clamp<Duration>(idle / 8, 20us, 5ms));
  }

  for (WorkSource* source : sources_) source->set_asleep(true);
  mailbox_.sleeper.announce();
  if (poll_sources() || has_mail()) {
    mailbox_.sleeper.stay_awake();
  } else {
    ++counters_.sleeps;
    mailbox_.sleeper.sleep(now_, until);
    clock_.synchronize();
  }
  for (WorkSource* source : sources_) source->set_asleep(false);
  if (link_ != nullptr) link_->set_asleep(false);
}

// Starting to watch also reports what has come meanwhile. If the kernel has no memory for that,
// the lcore naps instead, and tries again.
void Lcore::watch_port(bool wanted) {
  if (port_fd_ < 0 || watches_port_ == wanted) return;
  if (wanted) {
    can_sleep_ = watches_port_ = mailbox_.sleeper.try_to_watch(port_fd_);
  } else {
    mailbox_.sleeper.forget(port_fd_);
    watches_port_ = false;
  }
}

void Lcore::set_port(const PortState& state) {
  port_ = state;
  heard_since_port_state_ = false;
  engine_.set_port(state.mac, state.rdma_mtu());
}

void Lcore::add(WorkSource& source) {
  mailbox_.sleeper.watch(source.wake_fd());
  sources_.push_back(&source);
}

void Lcore::remove(WorkSource& source) {
  mailbox_.sleeper.forget(source.wake_fd());
  std::erase(sources_, &source);
}

[[gnu::cold, gnu::noinline]] void Lcore::report(const Incident& incident) {
  if (hooked_ && !verdict_) verdict_ = incident;
  wake_control_ |= reporter_.report(incident, now_);
}

[[gnu::cold, gnu::noinline]] void Lcore::report_full(const char* queue, const Owner& owner) {
  report({.refusal = {.reason = Reason::queue_full, .field = queue}, .owner = owner});
}

}  // namespace uroce::emulator
