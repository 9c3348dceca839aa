#include "transport/flow/peer_window.hpp"

#include <algorithm>
#include <bit>
#include <deque>

namespace uroce::transport {
namespace {

// Credit starts here and doubles, so that every lcore can keep a little and need not ask again.
constexpr uint64_t least_credit = 4;

LcoreSet with(LcoreSet set, LcoreSet bit, bool member) {
  return static_cast<LcoreSet>(member ? set | bit : set & ~bit);
}

}  // namespace

struct PeerWindows::Peer {
  std::shared_ptr<PeerWindows> device;
  alignas(64) std::atomic<WindowLedger> ledger{};
  std::deque<WindowCredit> credits{};  // By lcore.
};

unsigned WindowLedger::first_in_line() const {
  const unsigned start = last_served + 1U;
  return (start + std::countr_zero(std::rotr(in_line, static_cast<int>(start)))) % 16;
}

// Replaces the ledger, unless it is no longer `from`, and calls the lcores that must now act.
bool WindowCredit::commit(WindowLedger& from, WindowLedger to, uint64_t credit, bool in_line) {
  to.free = static_cast<uint16_t>(from.free + credit_ - credit);
  to.holders = with(from.holders, bit(), credit != 0);
  to.in_line = with(from.in_line, bit(), in_line);
  if (!ledger_.compare_exchange_weak(from, to)) return false;

  LcoreSet callees = in_line && !in_line_ ? to.holders : 0;
  if (to.in_line != 0 && to.free != 0) callees |= static_cast<LcoreSet>(1U << to.first_in_line());
  device_.call(with(callees, bit(), false), lcore_);
  credit_ = credit;
  in_line_ = in_line;
  if (credit == 0 && !in_line) {
    active_hook_.unlink();
  } else if (!active_hook_.is_linked()) {
    device_.desks_[lcore_].active.push_back(*this);
  }
  return true;
}

[[gnu::noinline]] bool WindowCredit::borrow(uint64_t packets) {
  const uint64_t wanted = in_flight_ + packets;
  for (WindowLedger from = ledger_.load();;) {
    WindowLedger to = from;
    to.in_line |= bit();
    if (wanted <= credit_) {
      if (commit(from, to, credit_, false)) return true;
    } else if (to.first_in_line() == lcore_ && wanted <= credit_ + from.free) {
      const uint64_t ample = std::max({wanted, least_credit, 2 * credit_});
      to.last_served = static_cast<uint16_t>(lcore_);
      if (commit(from, to, std::min(ample, credit_ + from.free), false)) return true;
    } else {
      // An lcore that has the window to itself waits only for its own ACKs.
      const bool alone = ((from.holders | from.in_line) & ~bit()) == 0;
      const uint64_t kept = std::min(credit_, in_flight_);
      if (alone || (in_line_ && kept == credit_) || commit(from, to, kept, true)) return false;
    }
  }
}

// It keeps its place in line only while one of its QPs waits.
[[gnu::noinline]] void WindowCredit::give_back() {
  const uint64_t kept = std::min(credit_, in_flight_);
  const bool in_line = in_line_ && !waiters_.empty();
  if (kept == credit_ && in_line == in_line_) return;
  for (WindowLedger from = ledger_.load(); !commit(from, from, kept, in_line);) {
  }
}

Endpoint* WindowCredit::next_in_line() {
  if (waiters_.empty()) {
    promised_ = false;
    if (in_line_) give_back();
    yield();
    return nullptr;
  }
  if (!promised_) yield();
  promised_ = reserve(waiters_.front().packets);
  return promised_ ? waiters_.front().endpoint : nullptr;
}

std::shared_ptr<WindowCredit> PeerWindows::credit_for(const Ip& peer, unsigned lcore) {
  if (windows_.size() > 2 * windows_after_sweep_) {
    std::erase_if(windows_, [](const auto& entry) { return entry.second.expired(); });
    windows_after_sweep_ = windows_.size();
  }
  std::weak_ptr<Peer>& entry = windows_[peer];
  std::shared_ptr<Peer> window = entry.lock();
  if (!window) {
    entry = window = std::make_shared<Peer>();
    window->device = shared_from_this();
    window->ledger = WindowLedger{.free = static_cast<uint16_t>(packets_)};
    for (unsigned i = 0; i < lcores_; ++i) window->credits.emplace_back(*this, window->ledger, i);
  }
  return {window, &window->credits[lcore]};
}

void PeerWindows::call(LcoreSet callees, unsigned caller) {
  desks_[caller].callees |= callees;
  for (unsigned left = callees; left != 0; left &= left - 1)
    desks_[std::countr_zero(left)].called.exchange(true);
}

// Any lcore may be the one that frees the window, so the last QP must leave nothing behind.
void WindowShare::join(std::shared_ptr<WindowCredit> credit) {
  leave();
  if (credit_) credit_->give_back();
  credit_ = std::move(credit);
}

}  // namespace uroce::transport
