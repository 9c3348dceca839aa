#include "transport/requester/requester.hpp"

#include "mr/sge_list.hpp"
#include "transport/requester/packetizer.hpp"

namespace uroce::transport {

Requester::Requester(QpContext& context, WindowShare& share)
    : context_(context),
      qp_(context.qp),
      queue_(context),
      flow_(qp_.attributes, share,
            qp_.send_ring && qp_.type == QpType::rc ? limits::rd_atomic : 0) {}

void Requester::reset() {
  queue_.discard_all();
  queue_.forget_failure();
  flow_.abandon(queue_.tail());
}

bool Requester::take_turn(Burst& out) {
  if (!qp_.send_ring) return false;
  const bool was_idle = flow_.window.in_flight() == 0;
  const wire::Draft* latest = nullptr;
  Step step = Step::sent;
  flow_.pacer.begin_turn();
  for (uint32_t left = packets_per_turn(out.tuning); left != 0 && step == Step::sent; --left) {
    Work* work = next_work(out);
    if (work == nullptr || !may_send(*work, out.tuning)) {
      step = Step::waiting;
    } else if (work->is_local()) {
      execute_local(*work, out);
    } else if (context_.throttle.holds_back(out.now)) {
      step = Step::throttled;
    } else {
      const bool admitted = flow_.pacer.admits(packets_of_next(*work));
      step = admitted ? send_piece(*work, latest, out) : Step::waiting;
    }
  }
  flow_.pacer.end_turn(latest != nullptr);
  if (latest != nullptr && qp_.type == QpType::rc) {
    latest->request_ack();
    flow_.await_answers(was_idle, out.now, out.tuning);
  }
  return step != Step::waiting;
}

Work* Requester::next_work(Burst& out) {
  const uint64_t number = flow_.window.next_work();
  if (!qp_.can_send() || flow_.recovery.waits_out_rnr() || number >= queue_.first_failed()) {
    return nullptr;
  }
  Work& work = queue_[number];
  if (number == queue_.tail()) {
    // In SQD, what has begun is finished and nothing else is started.
    if (qp_.state() == QpState::sqd || !queue_.can_take()) return nullptr;
    if (const auto refusal =
            queue_.take(flow_.window.end(), out.port_mtu, packets_per_read(out.tuning))) {
      queue_.fail(number, work.status, {*refusal}, out);
      return nullptr;
    }
    flow_.window.extend_to(work.end);
  }
  return &work;
}

bool Requester::may_send(const Work& work, const Tuning& tuning) const {
  const SendWindow& window = flow_.window;
  // A bind or an invalidate must not overtake what was posted before it.
  if (work.is_local()) return window.acked() == work.first;
  if (work.has(send_flag::fence) && window.next() == work.first && window.awaited() != 0) {
    return false;
  }
  if (work.needs_response() &&
      window.awaited() >= std::max<size_t>(qp_.attributes.max_rd_atomic, 1)) {
    return false;
  }
  return flow_.has_room(packets_of_next(work), tuning);
}

// The most PSNs that the next request takes.
uint64_t Requester::packets_of_next(const Work& work) const {
  if (work.opcode() != WrOpcode::read) return 1;
  return std::min<uint64_t>(work.read_piece, work.end - flow_.window.next());
}

void Requester::execute_local(Work& work, Burst& out) {
  const bool binds = work.opcode() == WrOpcode::bind_window;
  const auto refusal = binds ? qp_.keys->bind(work.request.bind, qp_.accessor())
                             : qp_.keys->invalidate(Rkey{work.request.immediate}, qp_.accessor());
  if (refusal) {
    const WcStatus status = binds ? WcStatus::window_bind : WcStatus::local_qp_operation;
    return queue_.fail(flow_.window.next_work(), status, {*refusal}, out);
  }
  flow_.window.skip_work();
}

const wire::Route* Requester::route_for(const Work& work) const {
  if (qp_.type != QpType::ud) return &context_.route;
  const auto found = context_.addresses->find(work.request.datagram.address_handle);
  return found == context_.addresses->end() || found->second.pd != qp_.pd ? nullptr
                                                                          : &found->second.route;
}

Requester::Step Requester::send_piece(Work& work, const wire::Draft*& latest, Burst& out) {
  SendWindow& window = flow_.window;
  const uint64_t number = window.next_work();
  const wire::Route* route = route_for(work);
  if (route == nullptr) {
    const Refusal refusal{.reason = Reason::work_request_invalid,
                          .actual = work.request.datagram.address_handle,
                          .field = "address handle"};
    queue_.fail(number, WcStatus::local_qp_operation, {refusal}, out);
    return Step::waiting;
  }
  Piece piece = piece_of(work, window.next(), qp_);
  piece.headers.psn = window.psn_of(window.next());
  const PacketId id{piece.headers.opcode, piece.headers.psn};
  const wire::Draft* draft =
      out.frame(context_, stream_, *route, piece.headers, piece.payload_bytes);
  if (draft == nullptr) return Step::no_room;

  if (work.is_inline()) {
    std::memcpy(draft->payload(), work.data + piece.offset, piece.payload_bytes);
  } else if (const auto refusal =
                 mr::walk(*qp_.keys, qp_.pd, 0, work.sges(), piece.offset, piece.payload_bytes,
                          [&](mr::Place place, size_t done, size_t length) {
                            out.copies.read(place, {draft->payload() + done, length}, stream_,
                                            out.tag_for_frame(id, number));
                          })) {
    out.cancel_frame();
    queue_.fail(number, WcStatus::local_protection, {*refusal, id}, out);
    return Step::waiting;
  }

  latest = draft;
  context_.throttle.on_sent(out.now, draft->length);
  if (window.next() < window.sent()) ++context_.counters.retransmitted;
  window.on_sent(piece.packets, work.end, work.needs_response());
  if (qp_.type != QpType::rc) window.acknowledge_all();
  flow_.pacer.recount();
  return Step::sent;
}

bool Requester::settle(Burst& out) {
  if (!qp_.send_ring) return false;
  const bool unblocked = completer_.settle(out);
  check_invariants(out.tuning);
  return unblocked && qp_.can_send() &&
         (flow_.window.next_work() != queue_.tail() || queue_.can_take());
}

void Requester::check_invariants(const Tuning& tuning) const {
  flow_.check_invariants(tuning);
  const SendWindow& window = flow_.window;
  const uint64_t unacked = window.unacked_work();
  const uint64_t next = window.next_work();
  invariant(queue_.head() <= unacked && unacked <= next && next <= queue_.tail(),
            "oldest work <= unacknowledged work <= next work <= work taken");
  const auto holds = [&](uint64_t work, Sequence packet) {
    if (work == queue_.tail()) return packet == window.end();
    return queue_[work].first <= packet && packet <= queue_[work].end;
  };
  invariant(holds(unacked, window.acked()), "the unacknowledged work holds the oldest packet");
  invariant(holds(next, window.next()), "the next work holds the next packet");
}

}  // namespace uroce::transport
