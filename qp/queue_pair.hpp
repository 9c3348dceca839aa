// A queue pair: its identity, queues, attributes and state. The protocol is in transport/.
#pragma once

#include <unordered_map>

#include "mr/key_table.hpp"
#include "qp/attributes.hpp"
#include "qp/completion_queue.hpp"
#include "qp/receive_queue.hpp"

namespace uroce::qp {

// How a static QP departs from one that a program drives. The defaults are the spec's behaviour.
struct Leniency {
  bool any_peer = false;           // Takes packets from any address.
  bool reply_to_sender = false;    // Answers the MAC, VLAN and IP that a request came from.
  bool sink = false;               // Takes and counts Sends, with no receive queue.
  bool resync = false;             // Executes any PSN, and follows it.
  bool continue_on_error = false;  // Sends the NAK, and stays up.
};

// An SRQ in an XRC domain. A request that names it is served with its keys, PD and CQ.
struct XrcSrq {
  ReceiveQueue* receives;
  CompletionQueue* cq;
  mr::KeyTable* keys;
};

// Those of one domain, by their numbers.
using XrcSrqs = std::unordered_map<uint32_t, XrcSrq>;

// What is fixed when a QP is created. A static QP may have no queues. An XRC_RECV QP has the PD,
// keys, receives and CQ of the SRQ that its latest request named.
struct Setup {
  QpType type = QpType::rc;
  Qpn qpn{};
  Pd pd{};
  Owner owner{};
  mr::KeyTable* keys = nullptr;
  Observer* observer = &Observer::nobody();
  Leniency leniency{};
  bool is_static = false;  // No program drives it. It keeps to the spec's plain recovery.

  Ring send_ring{};
  uint32_t max_send_sges = 0;
  uint32_t max_inline = 0;
  bool signal_all = false;
  ReceiveQueue* receives = nullptr;
  bool shared_receives = false;
  CompletionQueue* send_cq = nullptr;
  CompletionQueue* receive_cq = nullptr;
  const mr::KeyTable* own_keys = nullptr;  // For its work requests, if that is not `keys`.
  const XrcSrqs* xrc_srqs = nullptr;

  static RingShape send_shape_for(uint32_t entries, uint32_t sges, uint32_t inline_bytes) {
    const size_t data = std::max<size_t>({sges * sizeof(Sge), inline_bytes, sizeof(uint64_t)});
    return RingShape::holding(entries, sizeof(SendWqe) + data);
  }
};

class QueuePair : public Setup {
 public:
  explicit QueuePair(const Setup& setup) : Setup(setup) {}

  QpState state() const { return state_; }
  bool can_receive() const { return state_ >= QpState::rtr && state_ != QpState::error; }
  bool can_send() const { return state_ == QpState::rts || state_ == QpState::sqd; }
  mr::Accessor accessor() const { return {pd, qpn}; }
  const mr::KeyTable& local_keys() const { return own_keys != nullptr ? *own_keys : *keys; }
  // Why the QP is in the error state, unless its program put it there.
  const std::optional<Cause>& cause() const { return cause_; }

  void set_state(QpState state) {
    if (state != QpState::error) cause_.reset();
    state_ = state;
    observer->on_state(state);
  }

  void fail(const Cause& cause) {
    if (state_ == QpState::error) return;
    cause_ = cause;
    set_state(QpState::error);
  }

  Attributes attributes;

 private:
  QpState state_ = QpState::reset;
  std::optional<Cause> cause_;
};

}  // namespace uroce::qp
