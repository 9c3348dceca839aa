// The responder of a QP: it checks each request in the spec's order, executes it,
// and answers.
#pragma once

#include "transport/responder/checks.hpp"
#include "transport/responder/receiver.hpp"
#include "transport/responder/responses.hpp"
#include "transport/stall.hpp"

namespace uroce::transport {

class Responder {
 public:
  explicit Responder(QpContext& context) : context_(context), qp_(context.qp) {}

  Psn expected_psn() const { return expected_psn_; }
  uint32_t msn() const { return msn_; }
  void set_msn(uint32_t msn) { msn_ = settled_msn_ = msn; }  // Before its first request.

  // These follow the QP's state: to RTR, a new depth in SQD, to ERR on request, and to RESET.
  void start();
  void update_depth() { responses_.set_depth(qp_.attributes.max_dest_rd_atomic); }
  void stop() {
    responses_.clear();
    early_.clear();
    stop_waiting();
  }
  void reset();
  // The QP leaves its engine, whose store has these.
  void drop_kept_packets() {
    early_.clear();
    held_.clear();
  }
  void forget_srq(const qp::ReceiveQueue& srq) { receiver_.forget_srq(srq); }
  void write_word_by_word() { stream_.word_by_word = true; }

  // A scripted fault passes `forced`, to refuse a request that is in sequence.
  void on_request(const wire::Packet& request, Burst& out, const Refusal* forced = nullptr);

  // An errand of this QP is over.
  void resume(Burst& out);
  bool has_work() const { return responses_.owes(); }
  void take_turn(Burst& out);
  // After the burst's commit: deals with a failed copy, and flushes receives in ERR.
  void settle(Burst& out);
  Time deadline() const { return early_.is_empty() ? never : keeps_until_; }

 private:
  // What the requester was last told about the expected PSN.
  enum class Told : uint8_t { nothing, missing, not_ready };

  bool is_selective(const Burst& out) const {
    return out.tuning.is_selective() && !context_.qp.is_static;
  }
  bool keeps_packets(const Burst& out) const {
    return is_selective(out) && told_ != Told::not_ready;
  }

  // sequence.cpp.
  bool accept_reliable_psn(const wire::Packet& request, bool is_forced, Burst& out);
  bool accept_unreliable_psn(const wire::Packet& request, Burst& out);
  uint32_t count_missing(Psn psn);
  void report_loss(Refusal refusal, uint32_t missing, const wire::Packet& next, Burst& out);
  bool is_before_first(Psn psn) const;
  // These two take a copy, so that the compiler can keep the original in registers.
  void replay(wire::Packet request, Burst& out);
  void on_early(wire::Packet request, bool is_forced, Burst& out);
  void renew_keeping(const Burst& out);
  void serve_kept(Burst& out);
  Incident early_incident(const wire::Packet& request);

  // waiting.cpp. Unless await() refuses the request, `is_waiting_` says whether it must be left.
  Objection await(wire::Packet request, const mr::Errand& errand, Burst& out);
  void hold(wire::Packet request, const Refusal* forced, Burst& out);
  bool is_out_of_patience(Time now);
  void stop_waiting();
  Objection await_pages(const wire::Packet& request, mr::Place place, uint64_t length,
                        uint64_t ahead, mr::Direction direction, Burst& out);
  Objection await_receive_pages(const wire::Packet& request, uint64_t offset, size_t length,
                                Burst& out);

  Objection serve(const wire::Packet& request, Burst& out);
  Objection check_resources(const wire::Packet& request);
  Objection execute_send(const wire::Packet& request, Burst& out);
  Objection execute_write(const wire::Packet& request, Burst& out);
  Objection execute_read(const wire::Packet& request, Burst& out);
  Objection execute_atomic(const wire::Packet& request, Burst& out);
  Objection execute_flush(wire::Packet request, Burst& out);
  Objection serve_datagram(const wire::Packet& request, Burst& out);
  void advance(const wire::Packet& request, Burst& out);
  void advance_with_response(const wire::Packet& request, mr::Place place, uint64_t original,
                             Burst& out);

  void refuse(Incident incident, Burst& out);
  void fail(Incident& incident);
  void rewind(const mr::CopyTag& failed, Burst& out);
  void check_invariants() const;

  QpContext& context_;
  qp::QueuePair& qp_;
  Psn expected_psn_;
  uint32_t msn_ = 0;
  Psn settled_psn_;  // These two as the last burst left them.
  uint32_t settled_msn_ = 0;
  // On UC and with resync, what follows the highest that came, be it executed or dropped.
  Psn unseen_psn_;
  bool knows_first_psn_ = true;  // With resync, only the first packet tells it.
  Told told_ = Told::nothing;
  bool is_waiting_ = false;  // For `stall_`, which the request with the expected PSN began.
  Psn latest_early_;
  EarlyPackets early_;
  Time keeps_until_{};
  Message message_;
  Psn opening_psn_;  // The PSN and the MSN at the open message's FIRST packet.
  uint32_t opening_msn_ = 0;
  mr::CopyStream stream_;
  Responses responses_{context_, stream_};
  Receiver receiver_{context_, stream_};
  Stall stall_;
  HeldPackets held_;
  struct Wait {
    Psn psn;
    Time since;
    uint32_t repeats = 0;
  };
  std::optional<Wait> wait_;  // The latest request that had to wait, perhaps for several errands.
};

}  // namespace uroce::transport
