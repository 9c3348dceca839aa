#include "emulator/lcore/lcores.hpp"

#include <mutex>

#include "emulator/crc_choice.hpp"

namespace uroce::emulator {
namespace {

// Lcores connect QPs at the same time, and the transport knows nothing of threads.
class LockedWindows final : public transport::PeerWindows {
 public:
  using PeerWindows::PeerWindows;

  std::shared_ptr<transport::WindowCredit> credit_for(const Ip& peer, unsigned lcore) override {
    const std::lock_guard lock(mutex_);
    return PeerWindows::credit_for(peer, lcore);
  }

 private:
  std::mutex mutex_;
};

}  // namespace

// Each lcore's own, the port's descriptors, and the lanes between lcores. Should the lanes of
// many lcores all fill at once, senders pause until buffers come back.
unsigned Lcores::buffers_needed(unsigned lcores) {
  return lcores * (Lcore::buffers_needed + 2 * dpdk::Port::descriptors) + (lcores - 1) * 1024;
}

Lcores::Lcores(EventLoop& loop, dpdk::Eal& eal, dpdk::Pool& pool, dpdk::Port* port, unsigned count,
               bool busy_poll, Handlers handlers)
    : loop_(loop),
      eal_(eal),
      fabric_{pool, port, busy_poll},
      handlers_(std::move(handlers)),
      backlogs_(count),
      bell_(loop, fabric_.control.fd()) {
  fabric_.windows = std::make_shared<LockedWindows>(count);
  for (unsigned i = 0; i < count; ++i) fabric_.mailboxes.emplace_back(count);
  for (unsigned i = 0; i < count; ++i) lcores_.emplace_back(fabric_, i);
  bell_.when_readable([this] { collect(); });
  choose_crc();
  eal_.launch([this](unsigned index) { lcores_[index].run(); });
}

void Lcores::stop() {
  if (!fabric_.running.exchange(false)) return;
  for (Mailbox& mailbox : fabric_.mailboxes) mailbox.sleeper.wake();
  eal_.join();
  backlogs_.assign(size(), {});
}

void Lcores::post(unsigned lcore, Work work, Done done) {
  if (!fabric_.running) return;
  backlogs_[lcore].tasks.push_back({std::move(work), std::move(done)});
  submit(lcore);
}

void Lcores::post_to_all(const std::function<void(Lcore&, unsigned)>& work, Done done) {
  const auto state = std::make_shared<std::pair<unsigned, Done>>(size(), std::move(done));
  for (unsigned index = 0; index < size(); ++index) {
    post(
        index, [work, index](Lcore& lcore) { work(lcore, index); },
        [state] {
          if (--state->first == 0 && state->second) state->second();
        });
  }
}

void Lcores::send_frame(std::vector<uint8_t> frame, wire::Reach reach, const Owner& owner) {
  post(0, [frame = std::move(frame), reach, owner](Lcore& lcore) {
    lcore.send_frame(frame, reach, owner);
  });
}

// No more are out at once than either queue holds, so neither side ever waits for room.
void Lcores::submit(unsigned lcore) {
  Backlog& backlog = backlogs_[lcore];
  Mailbox& mailbox = fabric_.mailboxes[lcore];
  const size_t wanted = std::min(backlog.tasks.size(), Mailbox::max_tasks);
  if (backlog.submitted == wanted) return;
  while (backlog.submitted < wanted) mailbox.tasks.push(&backlog.tasks[backlog.submitted++]);
  mailbox.sleeper.wake();
}

// Takes only what is there now, so that a flood cannot keep the control thread from its sockets.
void Lcores::collect() {
  bell_.when_readable([this] { collect(); });
  fabric_.control.answer();
  for (unsigned lcore = 0; lcore < size(); ++lcore) {
    Mailbox& mailbox = fabric_.mailboxes[lcore];
    Backlog& backlog = backlogs_[lcore];
    // Counted first, so that a task's answer follows every incident from before it.
    size_t finished = mailbox.finished.read_available();
    for (size_t left = mailbox.incidents.read_available(); left != 0; --left) {
      mailbox.incidents.consume_one([this](const Incident& incident) {
        loop_.attempt([&] { handlers_.incident(incident); });
      });
    }
    for (; finished != 0; --finished) {
      mailbox.finished.pop();
      const Task task = std::move(backlog.tasks.front());
      backlog.tasks.pop_front();
      --backlog.submitted;
      if (task.done) loop_.attempt(task.done);
    }
    submit(lcore);
    if (backlogs_[0].tasks.size() < 4 * Mailbox::max_tasks) {
      collect_frames(lcore);
    } else {
      fabric_.control.ring();  // Their answers would only pile up.
    }
  }
}

void Lcores::collect_frames(unsigned lcore) {
  const auto drain = [&](auto& queue, const auto& handle) {
    Parcel parcel;
    for (size_t left = queue.read_available(); left != 0 && queue.pop(parcel); --left) {
      wire::Packet packet;
      wire::parse(parcel.buffer.bytes(), packet);
      if (std::exchange(parcel.wants_owner, false)) {
        parcel.owner = handlers_.cm_owner(packet);
        post(lcore, [parcel](Lcore& on) { on.readmit(parcel); });
        continue;
      }
      loop_.attempt([&] { handle(packet, parcel.from); });
      dpdk::Pool::free(parcel.buffer);
    }
  };
  Mailbox& mailbox = fabric_.mailboxes[lcore];
  drain(mailbox.for_neighbours,
        [&](const wire::Packet& packet, wire::Reach) { handlers_.neighbour_frame(packet); });
  drain(mailbox.for_cm, handlers_.cm_packet);
}

}  // namespace uroce::emulator
