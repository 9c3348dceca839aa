// A completion queue.
#pragma once

#include "qp/observer.hpp"
#include "qp/ring.hpp"

namespace uroce::qp {

class CompletionQueue {
 public:
  static RingShape shape_for(uint32_t entries) {
    return RingShape::holding(entries, sizeof(Completion) + sizeof(Timestamp));
  }

  CompletionQueue(Ring ring, Observer& observer) : ring_(ring), observer_(observer) {}

  uint32_t capacity() const { return ring_.shape().capacity(); }

  void start_stamping() { is_stamped_ = true; }
  // Returns false if the queue has overflowed, which is final.
  [[nodiscard]] bool post(const Completion& completion, bool solicited);
  // Tells the observer of what was posted since the last call.
  void announce();
  // Whether one of the latest few thousand entries is unread, a success, and that QP's.
  bool holds_recent_success(Qpn qpn) const;
  // Moves the unread completions to `ring`, unless there are more of them than `entries`.
  [[nodiscard]] bool resize(Ring ring, uint32_t entries);

 private:
  Ring ring_;
  Observer& observer_;
  bool is_stamped_ = false;
  bool overflowed_ = false;
  bool unannounced_ = false;
  bool urgent_ = false;
};

}  // namespace uroce::qp
