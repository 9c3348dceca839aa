// The requester of a QP: it sends work requests as its Flow allows, and hands what
// comes back to its Completer.
#pragma once

#include "transport/requester/completer.hpp"
#include "transport/requester/packetizer.hpp"
#include "transport/stall.hpp"

namespace uroce::transport {

class Requester {
 public:
  Requester(QpContext& context, WindowShare& share);

  Psn next_psn() const { return flow_.window.psn_of(flow_.window.end()); }
  bool is_drained() const { return queue_.is_empty(); }

  // These follow the QP's state: to RTS from RTR, a new path in SQD, and to RESET.
  void start() { flow_.start(qp_.attributes.sq_psn); }
  void leave_peer() {
    flow_.leave_peer();
    may_face_rxe_ = true;
  }
  void reset();
  // The QP leaves its engine, whose store has these.
  void drop_kept_packets() { completer_.drop_kept_packets(); }
  void write_word_by_word() { stream_.word_by_word = true; }
  // Drops what was posted before RTS.
  void discard_posted() { queue_.discard_all(); }

  // Sends some packets. Returns true if it has more, and waits for nothing but its next turn.
  bool take_turn(Burst& out);
  void on_response(const wire::Packet& response, Burst& out) {
    if (may_face_rxe_) may_face_rxe_ = !response.has_mig_req();
    completer_.on_response(response, out);
  }

  Duration least_round_trip() const { return flow_.least_round_trip(); }
  Time deadline() const { return flow_.deadline(); }
  void on_time(Burst& out) { completer_.on_time(out); }

  // After the burst's commit: completes what is done. Returns true if more can now be sent.
  bool settle(Burst& out);

 private:
  enum class Step { sent, no_room, throttled, waiting };

  Work* next_work(Burst& out);
  bool may_send(const Work& work, const Tuning& tuning) const;
  uint64_t packets_of_next(const Work& work) const;
  bool has_pages(const Work& work, Burst& out);
  void execute_local(Work& work, Burst& out);
  Step send_next(Work& work, const wire::Draft*& latest, Burst& out);
  Step send_repair(const wire::Draft*& latest, Burst& out);
  Step resend_run(const wire::Draft*& latest, Burst& out);
  Step resend_last(const wire::Draft*& latest, Burst& out);
  Step resend(uint64_t number, Piece& piece, Sequence at, const wire::Draft*& latest, Burst& out);
  void count_repeat(const Piece& piece);
  Step send_piece(uint64_t number, Piece& piece, Sequence at, const wire::Draft*& latest,
                  Burst& out);
  bool send_owed_flush(Burst& out);
  const wire::Route* route_for(const Work& work) const;
  void check_invariants() const;

  QpContext& context_;
  qp::QueuePair& qp_;
  SendQueue queue_;
  mr::CopyStream stream_;
  Flow flow_;
  Completer completer_{context_, queue_, flow_, stream_};
  Stall stall_;
  bool may_face_rxe_ = true;  // NICs and uroce set MigReq in all that they send, and rxe never.
  // A work's number, and its copy for rxe, which leaves before anything else.
  std::optional<std::pair<uint64_t, wire::Headers>> owed_flush_;
};

}  // namespace uroce::transport
