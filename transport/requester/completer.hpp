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

 private:
  Work& oldest_work() const { return queue_[flow_.window.unacked_work()]; }
  PacketId oldest_packet() const;

  void on_stray(const wire::Packet& response, Burst& out);
  bool acknowledge_before(Sequence packet, const char* heard, Burst& out);
  void advance_to(Sequence packet, Burst& out);
  void on_acknowledge(const wire::Packet& response, Sequence packet, Burst& out);
  void on_rnr_nak(const wire::Packet& response, Burst& out);
  Objection check_response(const wire::Packet& response, const Work& work) const;
  void on_data(const wire::Packet& response, Burst& out);
  void retry(const char* heard, Burst& out);
  void go_back();

  void fail_oldest(WcStatus status, const Refusal& refusal, Burst& out);
  void complete(WcStatus status, Burst& out);
  void flush(Burst& out);

  QpContext& context_;
  qp::QueuePair& qp_ = context_.qp;
  SendQueue& queue_;
  Flow& flow_;
  mr::CopyStream& stream_;
  bool unblocked_ = false;
};

}  // namespace uroce::transport
