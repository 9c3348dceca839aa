// Outlives the daemon. Polling a CQ makes no call that could fail, so a thread waits for the
// daemon's death, reports it as an event, and then flushes every work request, old or new.
#include <poll.h>
#include <rdma/ib_user_verbs.h>
#include <sys/mman.h>

#include <csignal>
#include <ctime>

#include "common/rings.hpp"
#include "verbs/shim/file.hpp"
#include "verbs/shim/libc.hpp"

namespace uroce::shim {
namespace {

constexpr size_t stack_bytes = 8U << 20;  // It also holds the program's thread-local variables.

struct RingView {
  RingView(uint8_t* arena, RingPlace place)
      : header(*reinterpret_cast<RingHeader*>(arena + place.offset)) {}

  uint8_t* slot(uint32_t index) const {
    return reinterpret_cast<uint8_t*>(&header + 1) +
           (size_t{index & header.index_mask} << header.log2_slot_bytes);
  }
  uint32_t after(uint32_t index) const { return (index + 1) & header.index_mask; }

  RingHeader& header;
};

// Send and receive WQEs both start with their wr_id. What does not fit the CQ yet, waits.
void flush(uint8_t* arena, RingPlace work_ring, RingPlace cq_ring, Qpn qpn, WcOpcode opcode) {
  if (work_ring.bytes == 0 || cq_ring.bytes == 0) return;
  const RingView work(arena, work_ring);
  const RingView cq(arena, cq_ring);
  while (work.header.consumer != work.header.producer &&
         cq.after(cq.header.producer) != cq.header.consumer) {
    const auto wr_id = load<uint64_t>(work.slot(work.header.consumer));
    store(cq.slot(cq.header.producer),
          Completion{.wr_id = wr_id, .status = WcStatus::flushed, .opcode = opcode, .qpn = qpn});
    work.header.consumer = work.after(work.header.consumer);
    cq.header.producer = cq.after(cq.header.producer);
  }
}

void flush_until_closed(File& file) {
  void* mapping =
      mmap(nullptr, limits::ring_bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file.arena, 0);
  if (mapping == MAP_FAILED) return;
  auto* arena = static_cast<uint8_t*>(mapping);
  const ContextPage& page = *file.page;
  while (!file.closing) {
    for (const QpSlot& qp : page.qps) {
      if (qp.send_ring.bytes == 0) continue;
      flush(arena, qp.send_ring, page.cqs[qp.send_cq % limits::objects].ring, qp.qpn,
            WcOpcode::send);
      flush(arena, qp.receive_ring, page.cqs[qp.receive_cq % limits::objects].ring, qp.qpn,
            WcOpcode::receive);
    }
    const timespec pause{0, 10'000'000};
    nanosleep(&pause, nullptr);
  }
  munmap(mapping, limits::ring_bytes);
}

void* watch(void* argument) {
  File& file = *static_cast<File*>(argument);
  pollfd connection{file.socket, POLLRDHUP, 0};
  while (syscall(SYS_ppoll, &connection, 1, nullptr, nullptr, 0) < 0 && errno == EINTR) {
  }
  if (file.closing || (connection.revents & POLLNVAL) != 0) return nullptr;
  const ib_uverbs_async_event_desc event{0, static_cast<uint32_t>(AsyncEvent::device_fatal), 0};
  syscall(SYS_write, file.async_writer, &event, sizeof event);
  flush_until_closed(file);
  return nullptr;
}

}  // namespace

// With every signal blocked, so that the program's handlers run in its own threads.
// The stack is its own: in a forked child glibc would hand it, and with it the thread's id, to the
// next new thread, which TSan does not survive.
void start_watcher(File& file) {
  void* stack = mmap(nullptr, stack_bytes, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0);
  if (stack == MAP_FAILED) return;
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstack(&attributes, stack, stack_bytes);
  sigset_t all;
  sigset_t previous;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &previous);
  if (pthread_create(&file.watcher, &attributes, watch, &file) == 0) {
    file.watcher_stack = stack;
  } else {
    munmap(stack, stack_bytes);
  }
  pthread_sigmask(SIG_SETMASK, &previous, nullptr);
  pthread_attr_destroy(&attributes);
}

void join_watcher(File& file) {
  if (file.watcher_stack == nullptr) return;
  pthread_join(file.watcher, nullptr);
  munmap(file.watcher_stack, stack_bytes);
}

}  // namespace uroce::shim
