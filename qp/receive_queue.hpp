// A receive queue: one QP's own, or a shared one.
#pragma once

#include <array>
#include <span>

#include "common/limits.hpp"
#include "qp/observer.hpp"
#include "qp/ring.hpp"

namespace uroce::qp {

// A private copy of a posted receive.
struct Receive {
  uint64_t wr_id = 0;
  uint32_t sge_count = 0;
  bool malformed = false;  // It claims more SGEs than the queue allows.
  std::array<Sge, limits::sges> sge_storage{};

  std::span<const Sge> sges() const { return {sge_storage.data(), malformed ? 0 : sge_count}; }
};

class ReceiveQueue {
 public:
  static RingShape shape_for(uint32_t entries, uint32_t sges) {
    return RingShape::holding(entries, sizeof(ReceiveWqe) + sges * sizeof(Sge));
  }

  ReceiveQueue(Ring ring, uint32_t max_sges, Pd pd, Observer& observer)
      : ring_(ring), max_sges_(max_sges), pd_(pd), observer_(observer) {}

  uint32_t capacity() const { return ring_.shape().capacity(); }
  uint32_t max_sges() const { return max_sges_; }
  Pd pd() const { return pd_; }
  // Those that have been neither borrowed nor taken.
  uint32_t posted() const { return std::max(ring_.posted(), borrowed_) - borrowed_; }
  uint32_t borrowed() const { return borrowed_; }

  // Copies the next receive, and leaves it in the ring: should the daemon die before retire(), the
  // shim finds it there and flushes it.
  [[nodiscard]] bool borrow(Receive& receive);
  // Frees the slot of the oldest borrowed receive, if there is one.
  void retire();
  // Both at once, for a shared queue, whose receives complete in any order.
  [[nodiscard]] bool take(Receive& receive);
  void discard_all();
  // Moves the posted receives to `ring`, unless they do not fit.
  [[nodiscard]] bool resize(Ring ring);

  // One event is raised when fewer than `limit` receives remain; then the limit is 0 again.
  void set_limit(uint32_t limit) { limit_ = limit; }
  uint32_t limit() const { return limit_; }

 private:
  Ring ring_;
  uint32_t max_sges_;
  Pd pd_;
  Observer& observer_;
  uint32_t limit_ = 0;
  uint32_t borrowed_ = 0;
};

}  // namespace uroce::qp
