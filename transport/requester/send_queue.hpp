// The work requests that a requester has taken from its client's ring: checked private copies,
// each with the packets that it stands for.
#pragma once

#include <memory>

#include "transport/burst.hpp"
#include "transport/flow/send_window.hpp"

namespace uroce::transport {

struct Work {
  SendRequest request;
  uint32_t length;
  uint32_t sge_count;
  Sequence first;
  Sequence end;
  uint8_t* data;        // The SGEs, or the inline bytes.
  WcStatus status;      // With an error it sends no more, and fails the QP when its turn comes.
  uint32_t read_piece;  // The responses that one request of a Read asks for: a power of two.
  uint64_t original;    // An atomic's result, until it is copied out.

  WrOpcode opcode() const { return request.opcode; }
  bool has(uint32_t flag) const { return (request.flags & flag) != 0; }
  bool is_local() const {
    return opcode() == WrOpcode::bind_window || opcode() == WrOpcode::local_invalidate;
  }
  bool is_send() const {
    return opcode() == WrOpcode::send || opcode() == WrOpcode::send_immediate ||
           opcode() == WrOpcode::send_invalidate;
  }
  bool is_read_modify_write() const {
    return opcode() == WrOpcode::compare_swap || opcode() == WrOpcode::fetch_add;
  }
  bool needs_response() const {
    return opcode() == WrOpcode::read || opcode() == WrOpcode::atomic_write ||
           opcode() == WrOpcode::flush || is_read_modify_write();
  }
  bool is_inline() const {
    return opcode() == WrOpcode::atomic_write || (has(send_flag::inlined) && !needs_response());
  }
  std::span<const Sge> sges() const { return {reinterpret_cast<const Sge*>(data), sge_count}; }
  // The pieces' edges are fixed, because a responder replays only within a request that it has
  // seen.
  uint32_t place_in_piece(uint32_t packet) const { return packet & (read_piece - 1); }
};

// Work is numbered from 0 as well: head() is the oldest not completed, tail() the next to take.
class SendQueue {
 public:
  explicit SendQueue(QpContext& context);

  uint64_t head() const { return head_; }
  uint64_t tail() const { return tail_; }
  bool is_empty() const { return head_ == tail_; }
  Work& operator[](uint64_t number) const { return works_[number & mask_]; }

  bool can_take() const {
    return tail_ - head_ <= mask_ && context_.qp.send_ring.posted() > tail_ - head_;
  }
  // Takes the next work request, whose packets start at `first`. If it is refused, it has no
  // packets, and its status says so.
  Objection take(Sequence first, uint32_t port_mtu, uint32_t read_piece);

  // Marks a work as failed, and reports it. The QP fails once all the work before it has completed.
  void fail(uint64_t number, WcStatus status, const Cause& cause, Burst& out);
  // With no failure, this is above every work's number.
  uint64_t first_failed() const { return first_failed_; }
  const Cause& first_failure() const { return first_failure_; }
  void forget_failure() { first_failed_ = no_work; }

  // Frees the oldest work's slot in the ring, and returns its completion.
  Completion pop(WcStatus status);
  // Drops everything that is posted, with no completions.
  void discard_all();

 private:
  static constexpr uint64_t no_work = ~uint64_t{0};

  Objection check(Work& work, const WqeData& data, const uint8_t* source, uint32_t port_mtu) const;
  Objection check_sges(Work& work) const;

  QpContext& context_;
  uint64_t mask_ = 0;
  size_t data_bytes_ = 0;
  std::unique_ptr<Work[]> works_;
  std::unique_ptr<uint8_t[]> data_;
  uint64_t head_ = 0;
  uint64_t tail_ = 0;
  uint64_t first_failed_ = no_work;
  Cause first_failure_{};
};

}  // namespace uroce::transport
