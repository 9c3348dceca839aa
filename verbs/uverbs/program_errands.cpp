#include "verbs/uverbs/program_errands.hpp"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

namespace uroce::verbs {

void ProgramErrands::start(std::shared_ptr<mr::Errand> errand) {
  constexpr size_t more_than_all_qps_need = size_t{4} * limits::objects;
  if (waiting_.size() >= more_than_all_qps_need)
    std::erase_if(waiting_, [](const auto& waiting) { return waiting.expired(); });
  waiting_.push_back(errand);
  post_waiting();
}

void ProgramErrands::suggest(const ErrandOrder& order) {
  if (posted_.size() < limits::errands / 2) post(std::make_shared<mr::Errand>(mr::Errand{order}));
}

void ProgramErrands::post_waiting() {
  for (; !waiting_.empty() && posted_.size() < limits::errands; waiting_.pop_front()) {
    if (auto errand = waiting_.front().lock()) post(std::move(errand));
  }
}

// The threads take errands in order, so with no more out than there are slots, this one's is free.
void ProgramErrands::post(std::shared_ptr<mr::Errand> errand) {
  board_.orders[next_number_ % limits::errands] = errand->order;
  posted_[next_number_] = std::move(errand);
  board_.posted.store(++next_number_, std::memory_order_release);
  ++board_.bell;
  syscall(SYS_futex, &board_.bell, FUTEX_WAKE, 1);
}

void ProgramErrands::finish(uint32_t number, int error, transport::Engine& engine) {
  const auto done = posted_.extract(number);
  post_waiting();
  if (done) engine.resume(*done.mapped(), error);
}

void ProgramErrands::fail_all(transport::Engine& engine) {
  while (!posted_.empty()) finish(posted_.begin()->first, ESRCH, engine);
}

}  // namespace uroce::verbs
