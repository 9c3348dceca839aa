#include "verbs/shim/errand_runners.hpp"

#include <linux/futex.h>
#include <sys/mman.h>

#include <climits>
#include <new>
#include <span>

#include "common/own_commands.hpp"
#include "common/write_to_disk.hpp"
#include "verbs/shim/file.hpp"
#include "verbs/shim/libc.hpp"
#include "verbs/shim/pins/paging.hpp"
#include "verbs/shim/pins/span.hpp"

namespace uroce::shim {
namespace {

constexpr size_t thread_table_bytes = limits::errands * sizeof(OwnThread);

void run_errand(File& file, uint32_t number, const ErrandOrder& order) {
  if (order.is_for_pages()) {
    bring_in(file, order, number);
    return;
  }
  Answer answer;
  file.ask(protocol::FinishErrand{.number = number, .error = write_to_disk(order)}, answer);
}

}  // namespace

bool ErrandRunners::start(File& file) {
  const Locked lock(lock_);
  if (threads_ == nullptr) threads_ = static_cast<OwnThread*>(map_own(thread_table_bytes));
  if (threads_ == nullptr || count_ != 0) return count_ != 0;
  file_ = &file;
  add_thread();
  return count_ != 0;
}

// Under the lock.
void ErrandRunners::add_thread() {
  if (stopping_ || count_ == limits::errands) return;
  const auto run = [](void* runners) -> void* {
    static_cast<ErrandRunners*>(runners)->serve();
    return nullptr;
  };
  ++idle_;
  (new (&threads_[count_]) OwnThread)->start(run, this) ? ++count_ : --idle_;
}

void ErrandRunners::serve() {
  ErrandBoard& board = file_->page->errands;
  while (true) {
    const uint32_t bell = board.bell;
    if (stopping_) return;
    uint32_t number = taken_;
    if (number == board.posted) {
      kernel(SYS_futex, &board.bell, FUTEX_WAIT, bell, nullptr);
      continue;
    }
    // Once it is taken, its slot may be used again.
    const ErrandOrder order = board.orders[number % limits::errands];
    if (!taken_.compare_exchange_strong(number, number + 1)) continue;
    if (--idle_ == 0) {
      const Locked lock(lock_);
      add_thread();
    }
    run_errand(*file_, number, order);
    ++idle_;
  }
}

void ErrandRunners::stop() {
  if (threads_ == nullptr) return;
  {
    const Locked lock(lock_);
    for (OwnThread& thread : std::span(threads_, count_)) thread.expect_end();
    stopping_ = true;
  }
  if (count_ != 0) {
    ++file_->page->errands.bell;
    kernel(SYS_futex, &file_->page->errands.bell, FUTEX_WAKE, INT_MAX);
  }
  for (OwnThread& thread : std::span(threads_, count_)) thread.join();
  kernel(SYS_munmap, threads_, thread_table_bytes);
}

}  // namespace uroce::shim
