// The window that all of a device's RC QPs to one peer share, so that together they cannot overrun
// its port. Each lcore counts packets against credit of its own, and keeps that credit until
// another lcore runs short. Only moving credit touches memory that they share.
#pragma once

#include <array>
#include <atomic>
#include <boost/intrusive/list.hpp>
#include <map>
#include <memory>
#include <utility>

#include "common/address.hpp"
#include "common/invariant.hpp"
#include "transport/tuning.hpp"

namespace uroce::transport {

class Endpoint;
class PeerWindows;

using ListHook =
    boost::intrusive::list_member_hook<boost::intrusive::link_mode<boost::intrusive::auto_unlink>>;

template <class T, ListHook T::*Hook>
using List = boost::intrusive::list<T, boost::intrusive::member_hook<T, ListHook, Hook>,
                                    boost::intrusive::constant_time_size<false>>;

using LcoreSet = uint16_t;  // A bit for each.
static_assert(limits::lcores <= 16);

// What the lcores share of one peer's window.
struct alignas(8) WindowLedger {
  uint16_t free = 0;     // Packets that are no lcore's credit.
  LcoreSet holders = 0;  // These have credit.
  LcoreSet in_line = 0;  // These wait for some, and get it in rotation.
  uint16_t last_served = 0;

  // `in_line` must not be empty.
  unsigned first_in_line() const;
};

struct WindowWaiter {
  Endpoint* endpoint;
  uint64_t packets;
  ListHook hook;
};

// One lcore's part of a peer's window. Only that lcore touches it.
class alignas(64) WindowCredit {
 public:
  WindowCredit(PeerWindows& device, std::atomic<WindowLedger>& ledger, unsigned lcore)
      : device_(device), ledger_(ledger), lcore_(lcore) {}

  // Makes room for these packets, or else gets in line for it.
  bool reserve(uint64_t packets) {
    return (in_flight_ + packets <= credit_ && !in_line_) || borrow(packets);
  }
  // Gives back the credit that is not in use, if another lcore waits for it.
  void yield() {
    if ((ledger_.load(std::memory_order_relaxed).in_line & ~bit()) != 0) give_back();
  }
  // The QP to wake, if one waits and there is room for it.
  Endpoint* next_in_line();

 private:
  friend class PeerWindows;
  friend class WindowShare;

  LcoreSet bit() const { return static_cast<LcoreSet>(1U << lcore_); }
  bool borrow(uint64_t packets);
  void give_back();
  bool commit(WindowLedger& from, WindowLedger to, uint64_t credit, bool in_line);

  PeerWindows& device_;
  std::atomic<WindowLedger>& ledger_;
  const unsigned lcore_;
  uint64_t in_flight_ = 0;
  uint64_t credit_ = 0;
  bool in_line_ = false;
  bool promised_ = false;  // The first waiter was woken for the spare credit, and has yet to run.
  List<WindowWaiter, &WindowWaiter::hook> waiters_;
  ListHook active_hook_;
};

// A device's windows. A call that names an lcore must come from that lcore.
class PeerWindows : public std::enable_shared_from_this<PeerWindows> {
 public:
  explicit PeerWindows(unsigned lcores = 1, const Tuning& tuning = {})
      : lcores_(lcores), packets_(tuning.checked().peer_window) {}
  virtual ~PeerWindows() = default;

  // The size of each peer's window.
  uint32_t packets() const { return packets_; }

  // For Modify QP. It is the one call that lcores must not make at the same time.
  virtual std::shared_ptr<WindowCredit> credit_for(const Ip& peer, unsigned lcore);

  // Another lcore wants credit of this one, or has left some for it.
  bool is_called(unsigned lcore) const {
    return desks_[lcore].called.load(std::memory_order_relaxed);
  }
  // Answers such a call, and passes `wake` each QP that now has room.
  template <class Wake>
  void answer(unsigned lcore, Wake wake) {
    Desk& desk = desks_[lcore];
    desk.called.exchange(false);
    for (auto next = desk.active.begin(); next != desk.active.end();) {
      WindowCredit& credit = *next++;
      if (credit.in_flight_ == 0 && credit.waiters_.empty()) credit.give_back();
      if (Endpoint* endpoint = credit.next_in_line()) wake(*endpoint);
    }
  }
  // Those that this lcore has called since it last asked. They must be woken if they sleep.
  LcoreSet take_callees(unsigned lcore) { return std::exchange(desks_[lcore].callees, 0); }

 private:
  friend class WindowCredit;
  struct Peer;

  struct alignas(64) Desk {
    std::atomic<bool> called = false;
    LcoreSet callees = 0;
    List<WindowCredit, &WindowCredit::active_hook_> active;  // With credit, or in line.
  };

  void call(LcoreSet callees, unsigned caller);

  const unsigned lcores_;
  const uint32_t packets_;
  std::array<Desk, limits::lcores> desks_;
  std::map<Ip, std::weak_ptr<Peer>> windows_;
  size_t windows_after_sweep_ = 0;
};

// One QP's part in a peer's window. With no window, as on loopback, it never waits.
class WindowShare {
 public:
  explicit WindowShare(Endpoint& endpoint) : waiter_{&endpoint, 0, {}} {}
  WindowShare(const WindowShare&) = delete;
  ~WindowShare() { join(nullptr); }

  void join(std::shared_ptr<WindowCredit> credit);
  void leave() {
    hold(0);
    stop_waiting();
  }

  uint64_t held() const { return held_; }
  void hold(uint64_t packets) {
    if (!credit_) return;
    credit_->in_flight_ += packets - held_;
    held_ = packets;
  }

  // QPs get the window in the order in which they asked for it. Returns false if others did first.
  bool begin_turn() {
    if (!credit_) return true;
    if (!credit_->waiters_.empty() && &credit_->waiters_.front() != &waiter_) return false;
    if (!std::exchange(credit_->promised_, false)) credit_->yield();
    return true;
  }
  bool reserve(uint64_t packets) { return !credit_ || credit_->reserve(packets); }
  void wait_for(uint64_t packets) {
    waiter_.packets = packets;
    if (!waiter_.hook.is_linked()) credit_->waiters_.push_back(waiter_);
  }
  void stop_waiting() { waiter_.hook.unlink(); }

  // Call this after each change, as it also lets other lcores have what this one can spare.
  Endpoint* next_in_line() { return credit_ ? credit_->next_in_line() : nullptr; }

  // `counted` is how many of the QP's packets should count against the window.
  void check_invariants(uint64_t counted) const {
    if (!credit_) return;
    invariant(held_ == counted, "a QP's share of the peer's window is what it has in flight");
    invariant(held_ <= credit_->in_flight_ && credit_->in_flight_ <= credit_->credit_,
              "an lcore has credit for all that it has in flight to a peer");
    invariant(credit_->credit_ <= credit_->device_.packets(),
              "an lcore's credit fits the peer's window");
  }

 private:
  std::shared_ptr<WindowCredit> credit_;
  WindowWaiter waiter_;
  uint64_t held_ = 0;
};

}  // namespace uroce::transport
