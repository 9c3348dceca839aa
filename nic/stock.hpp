// The buffers that one thread has at hand, so that it goes to the pool only for bursts of them.
#pragma once

#include "common/limits.hpp"
#include "nic/pool.hpp"
#include "transport/burst.hpp"

namespace uroce::nic {

class Stock {
 public:
  explicit Stock(Pool& pool) : pool_(pool) {
    spare_.reserve(2 * transport::Burst::max_frames);
    spent_.reserve((limits::lcores + 8) * max_burst);
  }

  bool has_spare() {
    if (spare_.empty()) [[unlikely]] {
      spare_.resize(max_burst / 2);
      if (!pool_.take(spare_)) spare_.clear();
    }
    return !spare_.empty();
  }
  // It must have one.
  uint8_t* take() {
    uint8_t* data = spare_.back();
    spare_.pop_back();
    return data;
  }
  void put_back(uint8_t* data) { spare_.push_back(data); }

  // Staged copies may point into received frames, so these are kept until recycle().
  void spend(const Frame& frame) { spent_.push_back(frame); }
  void spend(std::span<const Frame> frames) {
    spent_.insert(spent_.end(), frames.begin(), frames.end());
  }
  void recycle() {
    if (!spent_.empty()) pool_.recycle(spent_, spare_);
    spent_.clear();
  }

 private:
  Pool& pool_;
  std::vector<uint8_t*> spare_;
  std::vector<Frame> spent_;
};

}  // namespace uroce::nic
