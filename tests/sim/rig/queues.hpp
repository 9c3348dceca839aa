// A program's end of its queues: what rdma-core's rxe provider does to the rings.
#pragma once

#include <memory>

#include "tests/sim/rig/memory.hpp"
#include "transport/endpoint.hpp"

namespace uroce::rig {

class ClientRing {
 public:
  explicit ClientRing(qp::RingShape shape);

  // The device's end. Each ring has only one.
  qp::Ring device_end() { return {header_.get(), shape_}; }
  RingHeader& header() const { return *header_; }
  MutableBytes slot(uint32_t index) const;

  uint32_t used() const { return (header_->producer - header_->consumer) & shape_.capacity(); }
  bool is_full() const { return used() == shape_.capacity(); }
  // Publishes an entry made of `head` and `rest`. Throws if there is no room.
  void push(Bytes head, Bytes rest);
  Bytes pop();

 private:
  qp::RingShape shape_;
  std::unique_ptr<RingHeader, void (*)(void*)> header_;
};

// Remembers what an object told its owner.
struct Witness : qp::Observer {
  void on_event(AsyncEvent event) override { events.push_back(event); }
  void on_completions(bool urgent) override { announcements.push_back(urgent); }

  std::vector<AsyncEvent> events;
  std::vector<bool> announcements;
};

struct Cq : Witness {
  explicit Cq(uint32_t entries) : ring(qp::CompletionQueue::shape_for(entries)) {}

  std::vector<Completion> poll();

  ClientRing ring;
  qp::CompletionQueue queue{ring.device_end(), *this};
};

constexpr uint32_t max_sges = 4;
constexpr uint32_t max_inline = 304;  // More than one packet at the smallest MTU.
constexpr Pd default_pd{1};

struct Rq : Witness {
  explicit Rq(uint32_t entries, Pd pd = default_pd)
      : ring(qp::ReceiveQueue::shape_for(entries, max_sges)),
        queue(ring.device_end(), max_sges, pd, *this) {}

  void post(uint64_t id, const std::vector<Sge>& sges);

  ClientRing ring;
  qp::ReceiveQueue queue;
};

// A work request. The fields that its opcode does not use are ignored.
struct Wr {
  WrOpcode opcode = WrOpcode::send;
  std::vector<Sge> sges{};
  uint64_t address = 0;
  Rkey rkey{};
  uint32_t flags = send_flag::signaled;
  uint32_t immediate = 0;
  uint64_t compare_add = 0;
  uint64_t swap = 0;
  Buffer bytes{};  // Inline data, or an Atomic Write's.
  SendRequest::Datagram datagram{};
  SendRequest::Bind bind{};
  wire::Feth feth{};
  uint32_t flush_length = 0;
  uint32_t srq = 0;  // For XRC.
};

// An XRC_RECV QP's domain has two SRQs: its options' `srq`, and its own `receives`.
constexpr uint32_t given_srq = 1, own_srq = 2;

struct QpOptions {
  QpType type = QpType::rc;
  uint32_t depth = 63;  // Of each work queue. 0 makes a static QP, with no queues.
  uint32_t cq_depth = depth * 2;
  bool signal_all = false;
  Rq* srq = nullptr;
  qp::Leniency leniency{};
  Owner owner{};
};

class Qp : public Witness {
 public:
  Qp(const QpOptions& options, Qpn qpn, mr::KeyTable& keys, const transport::AddressBook& book);

  Qpn qpn() const { return endpoint.qp.qpn; }
  QpState state() const { return endpoint.qp.state(); }
  // Fills a slot, without ringing the doorbell. Returns the wr_id: they count up from 0.
  uint64_t enqueue(const Wr& wr);

  ClientRing send_ring;
  Rq receives;
  Cq send_cq;
  Cq receive_cq;
  qp::XrcSrqs xrc_srqs;
  transport::Endpoint endpoint;

 private:
  qp::Setup setup_for(const QpOptions& options, Qpn qpn, mr::KeyTable& keys);

  uint64_t next_id_ = 0;
};

}  // namespace uroce::rig
