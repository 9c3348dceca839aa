// When an RC requester tries again, and when it gives up: its ACK timer, RNR wait and retries.
#pragma once

#include "qp/attributes.hpp"
#include "transport/tuning.hpp"

namespace uroce::transport {

class Recovery {
 public:
  enum class Expiry { none, rnr_wait, ack_timeout };

  explicit Recovery(const qp::Attributes& attributes) : attributes_(attributes) {}

  bool waits_out_rnr() const { return waits_out_rnr_; }
  // These three tell what has happened since the last progress.
  bool has_met_rnr() const { return stall_.rnr_retries != 0; }
  bool has_retried() const { return stall_.has_retried; }
  bool has_timed_out() const { return stall_.has_timed_out; }

  void on_progress() {
    stall_ = {};
    waits_out_rnr_ = false;
  }
  void on_retry() { stall_.has_retried = true; }
  void on_timeout() { stall_.has_timed_out = true; }
  void on_going_back() {
    on_retry();
    if (!waits_out_rnr_) retry_at_ = never;
  }
  // A response to nothing had a PSN this far past the oldest unanswered one.
  void on_stray(uint32_t distance) { stall_.stray = distance; }
  // A response showed a loss, and cost no retry.
  void on_heard(const char* heard) { stall_.heard = heard; }
  void stop() {
    waits_out_rnr_ = false;
    retry_at_ = never;
  }

  // Each of these counts one more try, or refuses it if the QP has none left. `heard` is the
  // response that showed a loss, or null for a timeout.
  Objection spend_retry(const char* heard, const Tuning& tuning);
  Objection spend_rnr_retry(Time wait_until);

  // How long the tries since the last progress have taken, with room for timers that ran late.
  Duration stall_length(const Tuning& tuning) const {
    return ack_timeout(tuning) * (2 * stall_.retries + 3) / 2;
  }

  Time deadline() const { return retry_at_; }
  void restart_timer(bool awaits_answer, Time now, const Tuning& tuning) {
    retry_at_ = awaits_answer && attributes_.timeout != 0 ? now + ack_timeout(tuning) : never;
  }
  void put_off_timeout(Time now, const Tuning& tuning) {
    if (!waits_out_rnr_) restart_timer(retry_at_ != never, now, tuning);
  }
  // Stops the timer if it has run out, and says what it was timing.
  Expiry expire(Time now);

 private:
  // What has happened since the last progress.
  struct Stall {
    uint32_t retries = 0;
    uint32_t rnr_retries = 0;
    uint32_t stray = 0;
    bool has_retried = false;
    bool has_timed_out = false;
    const char* heard = "";
  };

  Duration ack_timeout(const Tuning& tuning) const {
    return std::max(ib_timeout(attributes_.timeout), tuning.least_ack_timeout);
  }

  const qp::Attributes& attributes_;
  Stall stall_;
  Time retry_at_ = never;
  bool waits_out_rnr_ = false;
};

}  // namespace uroce::transport
