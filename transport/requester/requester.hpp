// The requester of an RC, UC or UD QP: it sends work requests, takes their answers, goes back
// after a loss, and completes each exactly once. requester.cpp sends; answers.cpp does the rest.
#pragma once

#include <boost/circular_buffer.hpp>

#include "transport/burst.hpp"
#include "transport/requester/packetizer.hpp"
#include "transport/requester/peer_window.hpp"

namespace uroce::transport {

class Requester {
 public:
  Requester(Channel& channel, WindowShare& share);

  Psn next_psn() const { return psn_of(end_); }
  bool is_drained() const { return queue_.head() == queue_.tail(); }

  // These follow the QP's state: to RTS from RTR, and to RESET.
  void start();
  void reset();
  // Drops what was posted before RTS.
  void discard_posted() { queue_.discard_all(); }

  // Sends some packets. Returns true if it has more, and waits for nothing but its next turn.
  bool take_turn(Burst& out);
  void on_response(const wire::Packet& response, Burst& out);

  Time deadline() const { return std::min(retry_at_, release_share_at_); }
  void on_time(Burst& out);

  // After the burst's commit: completes what is done. Returns true if more can now be sent.
  bool settle(Burst& out);

 private:
  enum class Step { sent, no_room, waiting };
  static constexpr uint64_t no_work = ~uint64_t{0};

  Psn psn_of(Sequence packet) const { return first_psn_ + packet; }

  Work* next_work(Burst& out);
  bool may_send(const Work& work) const;
  uint64_t packets_of_next(const Work& work) const;
  void execute_local(Work& work, Burst& out);
  Step send_piece(Work& work, const wire::Draft*& latest, Burst& out);
  const wire::Route* route_for(const Work& work) const;
  void update_share();
  void restart_timers(Burst& out);
  Duration ack_timeout() const;

  void on_stray(const wire::Packet& response, Burst& out);
  bool acknowledge_before(Sequence packet, const char* heard, Burst& out);
  void advance_to(Sequence packet, Burst& out);
  void on_acknowledge(const wire::Packet& response, Sequence packet, Burst& out);
  void on_rnr_nak(const wire::Packet& response, Burst& out);
  Verdict check_response(const wire::Packet& response, const Work& work) const;
  void on_data(const wire::Packet& response, Burst& out);
  void retry(const char* heard, Burst& out);
  void go_back();
  PacketId oldest_packet() const;

  void refuse(uint64_t work, WcStatus status, const Refusal& refusal,
              std::optional<PacketId> packet, Burst& out);
  void complete(WcStatus status, Burst& out);
  void flush(Burst& out);
  void abandon();

  Channel& channel_;
  qp::QueuePair& qp_;
  WindowShare& share_;
  SendQueue queue_;
  mr::CopyStream stream_;

  // acked_ <= next_ <= sent_ <= end_: packets answered, to send next, ever sent, and taken.
  Psn first_psn_;
  Sequence acked_ = 0;
  Sequence next_ = 0;
  Sequence sent_ = 0;
  Sequence end_ = 0;
  uint64_t unacked_work_ = 0;  // The works that hold acked_ and next_.
  uint64_t next_work_ = 0;
  boost::circular_buffer<Sequence> awaited_;  // Where each outstanding Read or atomic ends.
  Sequence share_from_ = 0;  // Earlier packets no longer count against the peer's window.
  Sequence resumed_at_ = 0;  // Where the latest try began.

  // Since the last progress.
  uint32_t retries_ = 0;
  uint32_t rnr_retries_ = 0;
  bool went_back_ = false;
  const char* heard_ = "";
  uint32_t stray_ = 0;  // How far past acked_ the PSN of a response to nothing was.

  bool rnr_waiting_ = false;
  bool unblocked_ = false;
  Time retry_at_ = never;
  Time release_share_at_ = never;
  Cause first_error_{};
  uint64_t first_error_work_ = no_work;
};

}  // namespace uroce::transport
