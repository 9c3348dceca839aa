// Spaces a QP's requests and Read responses out to the rate that its congestion control gives,
// or to its program's limit. With no limit, it is off until a CNP comes, and again once the QP is
// back at line rate.
#pragma once

#include <algorithm>

#include "transport/congestion/dcqcn.hpp"

namespace uroce::transport {

class Throttle {
 public:
  // A QP that has waited for the throttle makes up for a pass that is up to this late.
  static constexpr Duration most_lateness = std::chrono::microseconds(200);
  // No frame waits longer, whatever the rate.
  static constexpr Duration longest_wait = std::chrono::milliseconds(50);
  // The peer that awaits a Read response must not reach its ACK timeout, of 17 ms or more, also
  // when this QP's requests take every second turn.
  static constexpr Duration longest_response_wait = std::chrono::milliseconds(2);

  bool is_on() const { return is_on_; }
  bool is_congested() const { return is_on_ && (limit_ == 0 || control().rate()); }
  // In bits a second. None while the QP may send as fast as it can.
  std::optional<double> rate(Time now) const;

  // In bits a second. 0 is none.
  void set_limit(float limit);
  void on_cnp(Time now, const PathFacts& path);
  bool holds_back(Time now) const { return next_at_ > now; }
  void on_sent(Time now, size_t frame_bytes) {
    if (is_on_) [[unlikely]]
      charge(now, frame_bytes);
  }

  // While it is on, these two go around each of the QP's turns. The second returns true if the QP
  // must now wait until deadline().
  void begin_turn(Time now);
  bool end_turn(Time now, bool has_more);
  void owe_response(Time now) { next_at_ = std::min(next_at_, now + longest_response_wait); }
  bool is_awaited() const { return is_awaited_; }
  Time deadline() const {
    return is_congested() ? std::min(next_at_, control().next_change()) : next_at_;
  }

  void reset() { *this = {}; }

 private:
  RateControl& control() { return dcqcn_; }
  const RateControl& control() const { return dcqcn_; }
  std::optional<double> allowed_rate() const;
  void charge(Time now, size_t frame_bytes);

  Time next_at_{};
  bool is_on_ = false;
  bool is_awaited_ = false;
  bool is_catching_up_ = false;  // The QP has had more to send ever since it last waited.
  float limit_ = 0;
  Dcqcn dcqcn_;
};

}  // namespace uroce::transport
