// Polling a CQ makes no call that could fail, so a thread waits for the daemon's death,
// reports it as an event, and then flushes every work request, old or new.
#include "verbs/shim/watcher.hpp"

#include <linux/futex.h>
#include <poll.h>
#include <rdma/ib_user_verbs.h>
#include <sys/stat.h>

#include <ctime>

#include "verbs/shim/file.hpp"
#include "verbs/shim/libc.hpp"
#include "verbs/shim/ring_view.hpp"

namespace uroce::shim {
namespace {

// Send and receive WQEs both start with their wr_id. What does not fit the CQ yet, waits.
void flush(uint8_t* arena, RingPlace work_ring, RingPlace cq_ring, Qpn qpn, WcOpcode opcode) {
  if (work_ring.bytes == 0 || cq_ring.bytes == 0) return;
  const RingView work{*reinterpret_cast<RingHeader*>(arena + work_ring.offset)};
  const RingView cq{*reinterpret_cast<RingHeader*>(arena + cq_ring.offset)};
  while (work.header.consumer != work.header.producer &&
         cq.after(cq.header.producer) != cq.header.consumer) {
    const auto wr_id = load<uint64_t>(work.slot(work.header.consumer));
    store(cq.slot(cq.header.producer),
          Completion{.wr_id = wr_id, .status = WcStatus::flushed, .opcode = opcode, .qpn = qpn});
    work.header.consumer = work.after(work.header.consumer);
    cq.header.producer = cq.after(cq.header.producer);
  }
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

pid_t Watcher::start(File& file) {
  file_ = &file;
  const auto run = [](void* watcher) -> void* {
    static_cast<Watcher*>(watcher)->watch();
    return nullptr;
  };
  if (!thread_.start(run, this)) return 0;
  while (id_ == 0) kernel(SYS_futex, &id_, FUTEX_WAIT_PRIVATE, 0, nullptr);
  return id_;
}

void Watcher::stop() {
  if (!thread_.is_started()) return;
  thread_.expect_end();
  stopping_ = true;
  file_->socket.call(SYS_shutdown, SHUT_RDWR);
  thread_.join();
}

}  // namespace uroce::shim
