// The queues by which threads reach one lcore, and by which it reaches the control thread.
#pragma once

#include <sys/eventfd.h>

#include <boost/lockfree/spsc_queue.hpp>
#include <deque>
#include <functional>

#include "common/refusal.hpp"
#include "dpdk/pool.hpp"
#include "dpdk/sleeper.hpp"
#include "transport/wire/route.hpp"

namespace uroce::emulator {

class Lcore;

template <class T, size_t Capacity>
using Queue = boost::lockfree::spsc_queue<T, boost::lockfree::capacity<Capacity>>;

// `work` runs on the lcore between two passes. The task then goes back to the control thread,
// which runs `done` and frees it.
struct Task {
  std::function<void(Lcore&)> work;
  std::function<void()> done;
};

// A received frame, and whether it came from the wire or from this device.
struct Parcel {
  dpdk::Buffer buffer;
  wire::Reach from = wire::Reach::wire;
  // These matter only while there are faults or observers.
  bool judged = false;  // The faults have had their turn.
  bool wants_owner = false;
  std::optional<Owner> owner{};
};

struct Mailbox {
  static constexpr size_t max_tasks = 256;

  // From one other lcore.
  struct Lane {
    Queue<Parcel, 256> received;       // For a QP of this lcore.
    Queue<dpdk::Buffer, 256> to_send;  // From an lcore with no TX queue of its own.
  };

  explicit Mailbox(unsigned lcores) : lanes(lcores) {}

  dpdk::Sleeper sleeper;
  std::vector<Lane> lanes;
  Queue<Task*, max_tasks> tasks;

  Queue<Task*, max_tasks> finished;
  Queue<Incident, 4096> incidents;
  // ARP, ND, ping, IGMP and MLD are kept apart from the CM, so that no flood starves the other.
  Queue<Parcel, 128> for_neighbours;
  Queue<Parcel, 256> for_cm;
};

// Wakes the control thread, with one system call however many lcores ring before it looks.
class ControlBell {
 public:
  int fd() const { return event_.get(); }
  void ring() {
    if (!rung_.exchange(true)) eventfd_write(event_.get(), 1);
  }
  // Call this before emptying the queues.
  void answer() {
    eventfd_t count = 0;
    eventfd_read(event_.get(), &count);
    rung_.exchange(false);
  }

 private:
  Fd event_{eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "cannot create an eventfd"};
  std::atomic<bool> rung_ = false;
};

}  // namespace uroce::emulator
