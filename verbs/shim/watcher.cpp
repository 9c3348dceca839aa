// Polling a CQ makes no call that could fail, so a thread waits for the daemon's death,
// reports it as an event, and then flushes every work request, old or new.
#include "verbs/shim/watcher.hpp"

#include <link.h>
#include <linux/futex.h>
#include <poll.h>
#include <rdma/ib_user_verbs.h>
#include <sys/stat.h>

#include <csignal>
#include <ctime>

#include "common/rings.hpp"
#include "verbs/shim/file.hpp"
#include "verbs/shim/libc.hpp"

namespace uroce::shim {
namespace {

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

// glibc keeps a thread's thread-local variables, which are the program's, in its stack.
size_t thread_local_bytes() {
  size_t total = 0;
  const auto add = [](dl_phdr_info* library, size_t, void* sum) {
    for (const auto& header : std::span(library->dlpi_phdr, library->dlpi_phnum)) {
      if (header.p_type == PT_TLS) *static_cast<size_t*>(sum) += header.p_memsz + header.p_align;
    }
    return 0;
  };
  dl_iterate_phdr(add, &total);
  return total;
}

// A process ends when glibc's count of its threads falls to 0. A watcher is left out of the count.
void count_threads(int more) {
  static std::atomic<unsigned*> cache;
  if (unsigned* count = next_definition(cache, "__nptl_nthreads"))
    std::atomic_ref(*count) += static_cast<unsigned>(more);
}

bool has_hung_up(int socket, timespec patience) {
  pollfd connection{socket, POLLRDHUP, 0};
  return kernel(SYS_ppoll, &connection, 1, &patience, nullptr, 0) > 0 &&
         (connection.revents & POLLNVAL) == 0;
}

}  // namespace

void Watcher::flush_until_stopped() {
  struct stat status {};
  file_->arena.call(SYS_fstat, &status);
  const auto bytes = static_cast<size_t>(status.st_size);
  auto* arena =
      static_cast<uint8_t*>(file_->arena.with([&](int fd) { return map_own(bytes, fd); }));
  if (arena == nullptr) return;
  const ContextPage& page = *file_->page;
  std::span<const QpSlot> qps = page.qps;  // With no daemon, there will be no more of them.
  while (!qps.empty() && qps.back().send_ring.bytes == 0) qps = qps.first(qps.size() - 1);
  while (!stopping_) {
    for (const QpSlot& qp : qps) {
      if (qp.send_ring.bytes == 0) continue;
      flush(arena, qp.send_ring, page.cqs[qp.send_cq % limits::objects].ring, qp.qpn,
            WcOpcode::send);
      flush(arena, qp.receive_ring, page.cqs[qp.receive_cq % limits::objects].ring, qp.qpn,
            WcOpcode::receive);
    }
    const timespec pause{0, 10'000'000};
    nanosleep(&pause, nullptr);
  }
  kernel(SYS_munmap, arena, bytes);
}

// The socket may move to another number during the wait. So the wait has an end, and is a hint.
void Watcher::watch() {
  id_ = gettid();
  kernel(SYS_futex, &id_, FUTEX_WAKE_PRIVATE, 1);
  while (!stopping_ && !file_->socket.with([](int fd) { return has_hung_up(fd, {}); })) {
    has_hung_up(file_->socket.glimpse(), {.tv_sec = 1});
    // The daemon has posted the last event, and a reader waits for as long as there is a writer.
    if (file_->page->device_removed != 0) file_->async_writer.close();
  }
  if (stopping_) return;
  const ib_uverbs_async_event_desc event{0, static_cast<uint32_t>(AsyncEvent::device_fatal), 0};
  file_->async_writer.call(SYS_write, &event, sizeof event);
  flush_until_stopped();
}

// With every signal blocked, so that the program's handlers run in its own threads.
// The stack is its own: in a forked child glibc would hand it, and with it the thread's id, to the
// next new thread, which TSan does not survive.
bool Watcher::launch(size_t stack_bytes) {
  void* stack = map_own(stack_bytes);
  if (stack == nullptr) return false;
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstack(&attributes, stack, stack_bytes);
  sigset_t all;
  sigset_t previous;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &previous);
  const auto run = [](void* watcher) -> void* {
    static_cast<Watcher*>(watcher)->watch();
    return nullptr;
  };
  if (pthread_create(&thread_, &attributes, run, this) == 0) {
    stack_ = stack;
    stack_bytes_ = stack_bytes;
  } else {
    kernel(SYS_munmap, stack, stack_bytes);
  }
  pthread_sigmask(SIG_SETMASK, &previous, nullptr);
  pthread_attr_destroy(&attributes);
  return stack_ != nullptr;
}

pid_t Watcher::start(File& file) {
  constexpr size_t own_needs = 512U << 10;
  file_ = &file;
  if (!launch((thread_local_bytes() / own_needs + 2) * own_needs)) return 0;
  count_threads(-1);
  while (id_ == 0) kernel(SYS_futex, &id_, FUTEX_WAIT_PRIVATE, 0, nullptr);
  return id_;
}

void Watcher::stop() {
  if (stack_ == nullptr) return;
  // One more than its own, for inside the last thread's exit() the count is already 0.
  count_threads(2);
  stopping_ = true;
  file_->socket.call(SYS_shutdown, SHUT_RDWR);
  pthread_join(thread_, nullptr);
  count_threads(-1);
  kernel(SYS_munmap, stack_, stack_bytes_);
}

}  // namespace uroce::shim
