// The receive that a Send is filling, from taking it off its queue to completing it.
#pragma once

#include "transport/burst.hpp"

namespace uroce::transport {

class Receiver {
 public:
  Receiver(QpContext& context, mr::CopyStream& stream) : context_(context), stream_(stream) {}

  // For XRC: gives the QP the queues and keys of that SRQ. `may_change` is false within a message.
  Objection choose_srq(uint32_t number, bool may_change, Burst& out);
  // For XRC: that queue is going away.
  void forget_srq(const qp::ReceiveQueue& srq);

  // Makes sure that a receive is held. One that a lost UC message left behind is used again.
  Objection acquire();
  // The errand that `length` bytes at `offset` of the held receive wait for.
  std::optional<mr::Errand> missing_pages(uint64_t offset, size_t length, bool ends_message) const;
  // Places `bytes` at `offset` of the held receive.
  Objection place(uint64_t offset, Bytes bytes, bool ends_message, const mr::CopyTag& tag,
                  Burst& out);
  // Completes the held receive for a message of `length` bytes that ended in `last`.
  void complete(const wire::Packet& last, uint32_t length, uint32_t msn, Burst& out);
  // Completes the held receive with an error, if the refusal is one that uses it up.
  void fail(const Incident& incident, uint32_t msn, Burst& out);

  // Completes the held receive and the QP's own queue, after the burst's commit.
  void flush(WcStatus held_status, Burst& out);
  void reset();

  // After the burst's commit.
  void check_invariants() const;

 private:
  Completion completion(WcStatus status) const;

  QpContext& context_;
  mr::CopyStream& stream_;
  bool holding_ = false;
  uint32_t srq_number_ = 0;
  uint64_t capacity_ = 0;
  qp::Receive receive_;
};

}  // namespace uroce::transport
