#include "emulator/targets/file_syncs.hpp"

#include "common/write_to_disk.hpp"

namespace uroce::emulator {

// A thread that an lcore made would share its CPU.
void FileSyncs::start(std::shared_ptr<mr::Errand> errand) {
  loop_.defer([this, errand = std::move(errand)] {
    waiting_.push_back(errand);
    run_waiting();
  });
}

void FileSyncs::run_waiting() {
  for (; !waiting_.empty() && threads_.size() < limits::errands; waiting_.pop_front()) {
    const auto thread = threads_.emplace(threads_.end());
    try {
      // If the region is removed meanwhile, the Flush finds its key gone, whatever the error.
      *thread = std::jthread([this, thread, errand = waiting_.front()] {
        loop_.defer([this, thread, errand, error = write_to_disk(errand->order)] {
          threads_.erase(thread);
          finish(errand, error);
          run_waiting();
        });
      });
    } catch (const std::system_error& failure) {
      threads_.erase(thread);
      if (!threads_.empty()) return;  // The next to end tries again.
      finish(waiting_.front(), failure.code().value());
    }
  }
}

void FileSyncs::finish(const std::shared_ptr<mr::Errand>& errand, int error) {
  const auto lcore = host_.nic().directory().pipeline_of(errand->qpn);
  if (!lcore) return;
  host_.on_lcore(*lcore,
                 [errand, error](transport::Engine& engine) { engine.resume(*errand, error); });
}

}  // namespace uroce::emulator
