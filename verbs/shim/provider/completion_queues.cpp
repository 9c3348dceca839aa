// CQs: polling in batches, timestamps, giving way when they are empty, and removing a QP's
// completions. The provider still makes, resizes and destroys them, and reads them for ibv_poll_cq,
// so this works on its mapping and under its lock.
#include <pthread.h>
#include <sys/resource.h>

#include <bit>
#include <cerrno>
#include <ctime>
#include <utility>

#include "common/pages.hpp"
#include "common/rings.hpp"
#include "verbs/shim/file.hpp"
#include "verbs/shim/libc.hpp"
#include "verbs/shim/memcheck.hpp"
#include "verbs/shim/provider/commands.hpp"
#include "verbs/shim/provider/spinner.hpp"
#include "verbs/shim/provider/verbs.hpp"

namespace uroce::shim::provider {
namespace {

struct Slot : Completion {
  Timestamp time;
};

// What the provider keeps behind the public part of each CQ.
struct PrivateCq {
  uint64_t ring_offset;
  uint32_t ring_bytes;
  uint32_t unused;
  RingHeader* ring;  // Null once a resize has failed to map the new one.
  pthread_spinlock_t lock;
  Slot* current;  // In a batch, the entry that ibv_wc_read_* look at.
  size_t slot_bytes;
  // The thread that is in a batch, or 0. The provider has an index here, which only the three
  // polling functions that ours replace would use.
  std::atomic<uint32_t> poller;

  Slot* slots() const { return reinterpret_cast<Slot*>(ring + 1); }
  uint32_t current_index() const { return static_cast<uint32_t>(current - slots()); }
};

// Where that is in a CQ, or 0 until a CQ has shown it.
std::atomic<size_t> private_offset = 0;

Stock<ibv_cq*(ibv_context*, int, ibv_comp_channel*, int)> stock_create_cq;
Stock<ibv_cq_ex*(ibv_context*, ibv_cq_init_attr_ex*)> stock_create_cq_ex;
Stock<int(ibv_cq*, int, ibv_wc*)> stock_poll_cq;
Stock<int(ibv_cq*)> stock_destroy_cq;

struct KernelScheduler {
  static std::chrono::nanoseconds now() {
    timespec time{};
    clock_gettime(CLOCK_MONOTONIC, &time);
    return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
  }

  // The kernel counts a yield that another thread took up as an involuntary switch.
  bool yield() {
    const KeptErrno kept;
    kernel(SYS_sched_yield);
    rusage usage{};
    kernel(SYS_getrusage, RUSAGE_THREAD, &usage);
    return std::exchange(switches, usage.ru_nivcsw) != usage.ru_nivcsw;
  }

  long switches = 0;
};

[[gnu::tls_model("initial-exec")]] constinit thread_local Spinner<KernelScheduler> spinner;

int poll_cq(ibv_cq* cq, int most, ibv_wc* completions) {
  const int count = stock_poll_cq(cq, most, completions);
  if (count == 0) {
    spinner.found_empty(cq);
  } else {
    spinner.found_work();
    Memcheck::on_completion(cq->context->cmd_fd);
  }
  return count;
}

PrivateCq& private_part(void* cq, size_t offset = private_offset.load(std::memory_order_relaxed)) {
  return *reinterpret_cast<PrivateCq*>(static_cast<char*>(cq) + offset);
}

// A ring has one slot more than its CQ's capacity. The ring's header is not asked, so that a
// program which has overwritten it can still destroy its QPs.
template <class Cq>
uint32_t wrapped(const Cq* cq, uint32_t index) {
  return index & static_cast<uint32_t>(cq->cqe);
}

// Whether each field holds what it must in a CQ that has just been made.
bool is_new_cq(const PrivateCq& cq, const RingPlace& place, uint32_t capacity) {
  pthread_spinlock_t unlocked;
  pthread_spin_init(&unlocked, PTHREAD_PROCESS_PRIVATE);
  const bool fits = cq.ring_offset == place.offset && cq.ring_bytes == place.bytes &&
                    cq.lock == unlocked && cq.current == nullptr && cq.poller == 0 &&
                    cq.slot_bytes == sizeof(Slot) && cq.ring != nullptr &&
                    reinterpret_cast<uintptr_t>(cq.ring) % page_bytes() == 0;
  pthread_spin_destroy(&unlocked);
  return fits && cq.ring->index_mask == capacity &&
         cq.slot_bytes == size_t{1} << cq.ring->log2_slot_bytes;
}

// The public part may be of another size than in our header.
bool find_private_part(ibv_cq* cq) {
  if (private_offset.load(std::memory_order_relaxed) != 0) return true;
  const File* file = peek(cq->context->cmd_fd);
  if (file == nullptr || cq->handle >= limits::objects) return false;
  constexpr size_t farthest = sizeof(ibv_cq_ex) + 8 * sizeof(void*);
  for (size_t offset = sizeof(ibv_cq); offset <= farthest; offset += alignof(PrivateCq)) {
    if (is_new_cq(private_part(cq, offset), file->page->cqs[cq->handle].ring, cq->cqe)) {
      private_offset.store(offset, std::memory_order_relaxed);
      return true;
    }
  }
  complain(cq->context->cmd_fd, protocol::Complaint::unknown_provider);
  return false;
}

uint32_t this_thread() {
  static std::atomic<uint32_t> threads = 0;
  [[gnu::tls_model("initial-exec")]] static thread_local uint32_t number = 0;
  while (number == 0) number = ++threads;
  return number;
}

// Makes the entry at `index` the batch's current one, if the device has written it.
bool move_to(ibv_cq_ex* cq, PrivateCq& own, uint32_t index) {
  if (index == own.ring->producer.load(std::memory_order_acquire)) return false;
  Slot& entry = own.slots()[index];
  own.current = &entry;
  cq->status = static_cast<ibv_wc_status>(entry.status);
  cq->wr_id = entry.wr_id;
  Memcheck::on_completion(cq->context->cmd_fd);
  return true;
}

int start_poll(ibv_cq_ex* cq, ibv_poll_cq_attr*) {
  PrivateCq& own = private_part(cq);
  pthread_spin_lock(&own.lock);
  if (move_to(cq, own, own.ring->consumer.load(std::memory_order_relaxed))) {
    own.poller.store(this_thread(), std::memory_order_relaxed);
    spinner.found_work();
    return 0;
  }
  pthread_spin_unlock(&own.lock);
  spinner.found_empty(cq);
  return errno = ENOENT;
}

// When the CQ runs dry, the batch stays open on its last entry. The provider's own function lets
// go of the lock there (before rdma-core 59), and steps past the producer (before 55).
int next_poll(ibv_cq_ex* cq) {
  PrivateCq& own = private_part(cq);
  if (move_to(cq, own, wrapped(cq, own.current_index() + 1))) return 0;
  return errno = ENOENT;
}

void end_poll(ibv_cq_ex* cq) {
  PrivateCq& own = private_part(cq);
  own.ring->consumer.store(wrapped(cq, own.current_index() + 1), std::memory_order_release);
  own.poller.store(0, std::memory_order_relaxed);
  pthread_spin_unlock(&own.lock);
}

// Drops a QP's entries from `first` on, and returns where the others then start. They close up
// towards the producer, since the device may be adding entries and only it moves that index.
uint32_t close_up(ibv_cq* cq, uint32_t first, Qpn dropped) {
  const PrivateCq& own = private_part(cq);
  uint32_t kept = wrapped(cq, own.ring->producer.load(std::memory_order_acquire));
  for (uint32_t index = kept; index != wrapped(cq, first);) {
    index = wrapped(cq, index - 1);
    if (own.slots()[index].qpn == dropped) continue;
    kept = wrapped(cq, kept - 1);
    if (kept != index) own.slots()[kept] = own.slots()[index];
  }
  return kept;
}

ibv_cq* create_cq(ibv_context* context, int entries, ibv_comp_channel* channel, int vector) {
  ibv_cq* cq = stock_create_cq(context, entries, channel, vector);
  if (cq != nullptr) find_private_part(cq);
  return cq;
}

int add_timestamps(ibv_cq_ex* cq) {
  cq->read_completion_ts = [](ibv_cq_ex* of) { return private_part(of).current->time.monotonic; };
  cq->read_completion_wallclock_ns = [](ibv_cq_ex* of) {
    return private_part(of).current->time.wall_clock;
  };
  return ask(cq->context, protocol::StampCq{cq->handle});
}

ibv_cq_ex* create_cq_ex(ibv_context* context, ibv_cq_init_attr_ex* attributes) {
  constexpr uint64_t stamps =
      IBV_WC_EX_WITH_COMPLETION_TIMESTAMP | IBV_WC_EX_WITH_COMPLETION_TIMESTAMP_WALLCLOCK;
  const uint64_t wanted = attributes->wc_flags;
  attributes->wc_flags &= ~stamps;
  ibv_cq_ex* cq = stock_create_cq_ex(context, attributes);
  attributes->wc_flags = wanted;
  if (cq == nullptr) return nullptr;
  const bool is_known = find_private_part(ibv_cq_ex_to_cq(cq));
  if (is_known) {
    cq->start_poll = start_poll;
    cq->next_poll = next_poll;
    cq->end_poll = end_poll;
  }
  const int error = (wanted & stamps) == 0 ? 0 : is_known ? add_timestamps(cq) : EOPNOTSUPP;
  if (error == 0) return cq;
  stock_destroy_cq(ibv_cq_ex_to_cq(cq));
  errno = error;
  return nullptr;
}

}  // namespace

void remove_completions(ibv_cq* cq, uint32_t qpn) {
  if (cq == nullptr || private_offset.load(std::memory_order_relaxed) == 0) return;
  PrivateCq& own = private_part(cq);
  if (own.poller.load(std::memory_order_relaxed) == this_thread()) {
    // The program is in a batch, and so holds the lock. Its current entry stays, next to the rest.
    const uint32_t rest = close_up(cq, own.current_index() + 1, Qpn{qpn});
    own.current = &(own.slots()[wrapped(cq, rest - 1)] = *own.current);
    return;
  }
  pthread_spin_lock(&own.lock);
  if (own.ring != nullptr) {
    const uint32_t first = own.ring->consumer.load(std::memory_order_relaxed);
    own.ring->consumer.store(close_up(cq, first, Qpn{qpn}), std::memory_order_release);
  }
  pthread_spin_unlock(&own.lock);
}

void supply_cq_verbs(Operations& operations) {
  const auto plain = operations.slot(&ibv_context_ops::_compat_create_cq);
  operations.wrap(plain, create_cq, stock_create_cq);
  operations.wrap(
      Operations::only_slot_between(plain, operations.slot(&verbs_context::ibv_create_flow)),
      create_cq_ex, stock_create_cq_ex);
  operations.wrap(operations.slot(&ibv_context_ops::poll_cq), poll_cq, stock_poll_cq);
  operations.borrow(operations.slot(&ibv_context_ops::_compat_destroy_cq), stock_destroy_cq);
}

}  // namespace uroce::shim::provider
