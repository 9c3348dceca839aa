// The window that all RC QPs to one peer share, so that together they cannot overrun its port.
#pragma once

#include <boost/intrusive/list.hpp>
#include <memory>

#include "common/limits.hpp"

namespace uroce::transport {

class Endpoint;

using ListHook =
    boost::intrusive::list_member_hook<boost::intrusive::link_mode<boost::intrusive::auto_unlink>>;

template <class T, ListHook T::*Hook>
using List = boost::intrusive::list<T, boost::intrusive::member_hook<T, ListHook, Hook>,
                                    boost::intrusive::constant_time_size<false>>;

struct WindowWaiter {
  Endpoint* endpoint;
  ListHook hook;
};

struct PeerWindow {
  uint64_t in_flight = 0;
  List<WindowWaiter, &WindowWaiter::hook> waiters;
};

// One QP's part in a peer's window. With no window, as on loopback, it never waits.
class WindowShare {
 public:
  explicit WindowShare(Endpoint& endpoint) : waiter_{&endpoint, {}} {}
  WindowShare(const WindowShare&) = delete;
  ~WindowShare() { leave(); }

  void join(std::shared_ptr<PeerWindow> window) {
    leave();
    window_ = std::move(window);
  }
  void leave() {
    hold(0);
    stop_waiting();
  }

  uint64_t held() const { return held_; }
  void hold(uint64_t packets) {
    if (!window_) return;
    window_->in_flight += packets - held_;
    held_ = packets;
  }

  bool has_room() const { return !window_ || window_->in_flight < limits::peer_window; }
  // QPs get the window in the order in which they asked for it.
  bool is_next() const {
    return !window_ || window_->waiters.empty() || &window_->waiters.front() == &waiter_;
  }
  void wait() {
    if (!waiter_.hook.is_linked()) window_->waiters.push_back(waiter_);
  }
  void stop_waiting() { waiter_.hook.unlink(); }

  // The QP to wake, if one waits and there is room for it.
  Endpoint* next_in_line() const {
    return window_ && has_room() && !window_->waiters.empty() ? window_->waiters.front().endpoint
                                                              : nullptr;
  }

 private:
  std::shared_ptr<PeerWindow> window_;
  WindowWaiter waiter_;
  uint64_t held_ = 0;
};

}  // namespace uroce::transport
