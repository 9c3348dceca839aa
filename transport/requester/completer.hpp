// The requester's half that listens: it turns responses, NAKs and timeouts into progress or
// another try, and completes each work request exactly once.
#pragma once

#include "transport/flow/flow.hpp"
#include "transport/requester/send_queue.hpp"

namespace uroce::transport {

class Completer {
 public:
  Completer(QpContext& context, SendQueue& queue, Flow& flow, mr::CopyStream& stream)
      : context_(context), queue_(queue), flow_(flow), stream_(stream) {}

  void on_response(const wire::Packet& response, Burst& out);
  void on_time(Burst& out);
  // After the burst's commit: completes what is done. Returns true if anything has happened since
  // the last call that may let more be sent.
  bool settle(Burst& out);
  // Forgets the packets under way, once their work is gone.
  void abandon();
  void drop_kept_packets() { early_.clear(); }

 private:
  // What is known while responses are missing, and later ones have come.
  struct Lead {
    Sequence executed = 0;   // The peer has executed all before this packet,
    uint8_t nak = 0;         // and has refused this one with that syndrome, if it is not 0.
    const char* heard = "";  // What first showed it.
  };

  Work& oldest_work() const { return queue_[flow_.window.unacked_work()]; }
  PacketId oldest_packet() const;

  void on_stray(const wire::Packet& response, Burst& out);
  bool acknowledge_before(Sequence packet, Burst& out);
  void advance_to(Sequence packet, Burst& out);
  void on_acknowledge(const wire::Packet& response, Sequence packet, Burst& out);
  void on_nak(uint8_t syndrome, Burst& out);
  void on_sequence_nak(Burst& out);
  void on_rnr_nak(uint8_t syndrome, Burst& out);
  void on_overtaken(const Lead& lead, const wire::Packet* response, Burst& out);
  void catch_up(Burst& out);
  Sequence end_of_gap() const;
  void ask_again(Burst& out);
  Objection check_response(const wire::Packet& response, const Work& work) const;
  void on_data(const wire::Packet& response, Burst& out);
  bool spend_retry(const char* heard, Burst& out);
  void give_up(const Refusal& refusal, Burst& out);
  void note_retry(const char* after, Burst& out);
  void go_back();

  void fail_oldest(WcStatus status, const Refusal& refusal, Burst& out);
  void complete(WcStatus status, Burst& out);
  void flush(Burst& out);

  QpContext& context_;
  qp::QueuePair& qp_ = context_.qp;
  SendQueue& queue_;
  Flow& flow_;
  mr::CopyStream& stream_;
  std::optional<Lead> lead_;
  EarlyPackets early_;
  bool unblocked_ = false;
};

}  // namespace uroce::transport
