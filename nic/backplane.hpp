// What the parts of one NIC share across threads: who has each QP, and the queues between them.
// Each queue has one writer and one reader.
#pragma once

#include <boost/lockfree/spsc_queue.hpp>
#include <deque>

#include "nic/frame.hpp"
#include "nic/qp_directory.hpp"
#include "nic/timetable.hpp"

namespace uroce::nic {

template <class T, size_t Capacity>
using Queue = boost::lockfree::spsc_queue<T, boost::lockfree::capacity<Capacity>>;

// Those of one pipeline.
struct Mailbox {
  // From one other pipeline.
  struct Lane {
    Queue<Frame, 256> received;  // For a QP of this pipeline.
    Queue<Frame, 256> to_send;   // From a pipeline with no wire of its own.
  };

  explicit Mailbox(unsigned pipelines) : lanes(pipelines > 1 ? pipelines : 0) {}

  std::vector<Lane> lanes;
  // These go to the agent. ARP, ND, ping, IGMP and MLD are kept apart from the CM, so that no
  // flood starves the other.
  Queue<Incident, 4096> incidents;
  Queue<Frame, 128> for_neighbours;
  Queue<Frame, 256> for_cm;
};

struct Backplane {
  Backplane(unsigned number, unsigned pipelines, unsigned wire_count, uint64_t rate = 0)
      : device(number), wires(wire_count), timetable(rate) {
    for (unsigned i = 0; i < pipelines; ++i) mailboxes.emplace_back(pipelines);
  }

  const unsigned device;
  const unsigned wires;  // The first pipelines have one each.
  Timetable timetable;   // Of all that the device puts on its wire.
  std::deque<Mailbox> mailboxes;
  QpDirectory directory;
};

}  // namespace uroce::nic
