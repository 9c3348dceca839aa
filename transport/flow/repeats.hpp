// How many answers the packets that were sent twice may still draw. A slow peer has both copies in
// its queue, and reaches newer packets only when it has answered the second ones too.
#pragma once

#include <algorithm>

#include "transport/flow/send_window.hpp"

namespace uroce::transport {

class Repeats {
 public:
  void on_sent(uint32_t packets, const SendWindow& window) {
    unanswered_ = std::min(unanswered(window) + packets, limits::long_window);
    followed_by_ = window.sent();
  }
  // Returns false if no repeat can have drawn it.
  bool take_answer(const SendWindow& window) {
    if (unanswered(window) == 0) return false;
    --unanswered_;
    return true;
  }

 private:
  uint32_t unanswered(const SendWindow& window) const {
    return window.acked() > followed_by_ ? 0 : unanswered_;
  }

  Sequence followed_by_ = 0;  // The first packet to leave after the last repeat.
  uint32_t unanswered_ = 0;
};

}  // namespace uroce::transport
