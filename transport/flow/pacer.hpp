// When a requester may send: in turns, and only while its peer's window has room.
#pragma once

#include <algorithm>
#include <bit>

#include "transport/flow/peer_window.hpp"
#include "transport/flow/window_size.hpp"

namespace uroce::transport {

// Each turn's last packet asks for an ACK, so the window is refilled while half is in flight.
inline uint32_t packets_per_turn(const Tuning& tuning) {
  return std::max(tuning.qp_window / 2, 1U);
}

// A long Read is asked for in pieces of this many responses, so that the windows pace it.
inline uint32_t packets_per_read(const Tuning& tuning) {
  return std::bit_floor(std::min(packets_per_turn(tuning), tuning.peer_window));
}

class Pacer {
 public:
  Pacer(WindowShare& share, const SendWindow& window, const WindowSize& size)
      : share_(share), window_(window), size_(size) {}

  void begin_turn() {
    is_first_in_line_ = share_.begin_turn();
    wanted_ = 0;
  }
  // If a request of this many PSNs may not go now, the QP gets in line as its turn ends.
  bool admits(uint64_t packets) {
    if (is_first_in_line_ && share_.reserve(packets)) return true;
    wanted_ = packets;
    return false;
  }
  void end_turn(bool has_sent) {
    if (has_sent || wanted_ == 0) share_.stop_waiting();
    if (wanted_ != 0) share_.wait_for(wanted_);
  }

  // Follows a move of the send window. What a long link holds takes no room at the peer.
  void recount() {
    if (size_.on_link() != 0) [[unlikely]] {
      counts_from_ =
          std::max(counts_from_, std::min(window_.acked() + size_.on_link(), window_.next()));
    }
    share_.hold(counted());
  }
  // The packets sent so far no longer count against the peer's window.
  void release() {
    counts_from_ = window_.next();
    recount();
  }
  void stop() {
    release_at_ = never;
    share_.leave();
  }

  // The share is released at the deadline, which only progress puts off.
  Time deadline() const { return release_at_; }
  void start_timer(Time now, const Tuning& tuning) {
    if (share_.held() != 0) release_at_ = std::min(release_at_, now + tuning.share_lifetime);
  }
  void restart_timer(Time now, const Tuning& tuning) {
    release_at_ = share_.held() != 0 ? now + tuning.share_lifetime : never;
  }
  void on_time(Time now) {
    if (release_at_ > now) return;
    release_at_ = never;
    release();
  }

  void check_invariants() const { share_.check_invariants(counted()); }

 private:
  uint64_t counted() const {
    return window_.next() - std::min(std::max(counts_from_, window_.acked()), window_.next());
  }

  WindowShare& share_;
  const SendWindow& window_;
  const WindowSize& size_;
  Sequence counts_from_ = 0;
  Time release_at_ = never;
  uint64_t wanted_ = 0;  // These two describe the current turn.
  bool is_first_in_line_ = false;
};

}  // namespace uroce::transport
