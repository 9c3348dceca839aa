// A QP with its requester and responder.
#pragma once

#include <atomic>
#include <boost/intrusive/set.hpp>

#include "transport/requester/requester.hpp"
#include "transport/responder/responder.hpp"

namespace uroce::transport {

// Made anywhere, then added to an Engine. From then on only that engine's thread touches it.
class Endpoint : public QpContext {
 public:
  explicit Endpoint(const qp::Setup& setup, const AddressBook* book = nullptr)
      : QpContext(setup, book) {}

  Psn expected_psn() const { return responder_.expected_psn(); }
  uint32_t msn() const { return responder_.msn(); }
  // For a new QP that takes over from another.
  void set_msn(uint32_t msn) { responder_.set_msn(msn); }
  // From now on, each word that it writes in a program's memory lands after the one before.
  void write_word_by_word() {
    responder_.write_word_by_word();
    requester_.write_word_by_word();
  }
  // For an XRC_RECV QP: that queue is going away.
  void forget_srq(const qp::ReceiveQueue& srq) { responder_.forget_srq(srq); }
  Psn next_psn() const { return requester_.next_psn(); }
  bool is_draining() const { return qp.state() == QpState::sqd && !requester_.is_drained(); }

  // The expected PSN as of the last burst. Any thread may read it.
  Psn published_psn() const { return Psn(published_psn_.load(std::memory_order_relaxed)); }

 private:
  friend class Engine;
  using TimerHook =
      boost::intrusive::set_member_hook<boost::intrusive::link_mode<boost::intrusive::auto_unlink>>;

  WindowShare share_{*this};
  Responder responder_{*this};
  Requester requester_{*this, share_};

  ListHook turn_hook_;
  uint64_t ticket_ = 0;
  ListHook touched_hook_;
  TimerHook timer_hook_;
  Time wake_at_ = never;
  Time errored_at_ = never;
  Time next_cnp_at_{};
  Time announce_by_ = never;
  uint64_t settled_bytes_ = 0;  // Sent and received, as of the last pass.
  bool established_ = false;
  bool responder_goes_first_ = false;  // In the next turn, while the QP is throttled.
  std::atomic<uint32_t> published_psn_ = 0;
};

}  // namespace uroce::transport
