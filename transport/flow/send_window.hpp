// Which of a requester's packets are answered, which are in flight, and which is sent next.
#pragma once

#include <boost/circular_buffer.hpp>

#include "common/ids.hpp"
#include "common/invariant.hpp"
#include "common/limits.hpp"

namespace uroce::transport {

// Packets are counted from 0 in 64 bits, so that they have an order. A PSN is made from that.
using Sequence = uint64_t;
constexpr Sequence no_packet = ~Sequence{0};

class SendWindow {
 public:
  // `most_awaited` is how many Reads and atomics can be outstanding.
  explicit SendWindow(size_t most_awaited) : awaited_(most_awaited) {}

  Sequence acked() const { return acked_; }  // The packets before this one are answered.
  Sequence next() const { return next_; }    // This one is sent next.
  Sequence sent() const { return sent_; }    // Those before it have been sent at least once.
  Sequence end() const { return end_; }      // Those before it belong to work that is taken.
  uint64_t in_flight() const { return next_ - acked_; }
  Psn psn_of(Sequence packet) const { return first_psn_ + packet; }

  // The numbers of the works that hold acked() and next().
  uint64_t unacked_work() const { return unacked_work_; }
  uint64_t next_work() const { return next_work_; }
  // The Reads and atomics that are outstanding.
  size_t awaited() const { return awaited_.size(); }
  // The latest try began with the oldest unanswered packet.
  bool has_just_resumed() const { return acked_ == resumed_at_; }

  void start(Psn first) {
    first_psn_ = first;
    acked_ = next_ = sent_ = end_ = resumed_at_ = 0;
  }
  // Forgets the packets under way. `work` is the number of the next to be taken.
  void abandon(uint64_t work) {
    unacked_work_ = next_work_ = work;
    acked_ = next_ = end_ = sent_;
    awaited_.clear();
  }

  void extend_to(Sequence end) { end_ = end; }
  // Moves past a work that has no packets. All before it must be answered.
  void skip_work() { unacked_work_ = ++next_work_; }
  // Moves past a request that takes `packets` PSNs, of a work that ends at `work_end`.
  void on_sent(uint32_t packets, Sequence work_end, bool needs_response) {
    if (next_ < sent_ && next_ == acked_) resumed_at_ = next_;
    next_ += packets;
    sent_ = std::max(sent_, next_);
    if (needs_response) awaited_.push_back(next_);
    if (next_ == work_end) ++next_work_;
  }
  // On UC and UD, a packet is done with once it is sent.
  void acknowledge_all() {
    acked_ = next_;
    unacked_work_ = next_work_;
  }
  // `packet` lies within the oldest unacknowledged work, or is its `work_end`.
  void acknowledge_before(Sequence packet, Sequence work_end) {
    acked_ = packet;
    if (acked_ == work_end) ++unacked_work_;
    if (next_ < acked_) {  // The answer is to an earlier try.
      next_ = acked_;
      next_work_ = unacked_work_;
    }
    while (!awaited_.empty() && awaited_.front() <= acked_) awaited_.pop_front();
  }
  void go_back() {
    next_ = acked_;
    next_work_ = unacked_work_;
    awaited_.clear();
  }

  void check_invariants() const {
    invariant(acked_ <= next_ && next_ <= sent_ && sent_ <= end_, "acked <= next <= sent <= end");
    invariant(sent_ - acked_ <= limits::long_window, "the unanswered packets fit the QP's window");
    invariant(awaited_.empty() || (acked_ < awaited_.front() && awaited_.back() <= next_),
              "each awaited Read or atomic is in flight");
  }

 private:
  Psn first_psn_;
  Sequence acked_ = 0;
  Sequence next_ = 0;
  Sequence sent_ = 0;
  Sequence end_ = 0;
  Sequence resumed_at_ = 0;
  uint64_t unacked_work_ = 0;
  uint64_t next_work_ = 0;
  boost::circular_buffer<Sequence> awaited_;  // Where each of them ends.
};

}  // namespace uroce::transport
