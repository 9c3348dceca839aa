#include "transport/requester/requester.hpp"

#include "mr/sge_list.hpp"

namespace uroce::transport {

Requester::Requester(QpContext& context, WindowShare& share)
    : context_(context),
      qp_(context.qp),
      queue_(context),
      flow_(qp_, share, qp_.send_ring && is_reliable(qp_.type) ? limits::rd_atomic : 0) {}

void Requester::reset() {
  queue_.discard_all();
  completer_.abandon();
  stall_.forget();
  owed_flush_.reset();
}

bool Requester::take_turn(Burst& out) {
  if (!qp_.send_ring) return false;
  if (owed_flush_ && !send_owed_flush(out)) return true;
  const bool was_idle = flow_.window.in_flight() == 0;
  const wire::Draft* latest = nullptr;
  const Sequence first = flow_.window.next();
  Step step = flow_.repair.is_pending() ? send_repair(latest, out) : Step::sent;
  const bool may_fault = qp_.local_keys().has_on_demand_regions();
  flow_.pacer.begin_turn();
  for (uint32_t left = packets_per_turn(out.tuning); left != 0 && step == Step::sent; --left) {
    Work* work = next_work(out);
    if (work == nullptr || !may_send(*work, out.tuning) || (may_fault && !has_pages(*work, out))) {
      step = Step::waiting;
    } else if (work->is_local()) {
      execute_local(*work, out);
    } else if (context_.throttle.holds_back(out.now)) {
      step = Step::throttled;
    } else {
      const bool admitted = flow_.pacer.admits(packets_of_next(*work));
      step = admitted ? send_next(*work, latest, out) : Step::waiting;
    }
  }
  flow_.pacer.end_turn(flow_.window.next() != first);
  if (latest != nullptr && is_reliable(qp_.type)) {
    latest->request_ack();
    flow_.await_answers(was_idle, out.now, out.tuning);
  }
  return step != Step::waiting || owed_flush_;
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

// A Read or an atomic waits for its pages before it is sent, so that no response has to. Pages are
// not looked at again for a packet that is repeated: its timers would run on through the wait.
[[gnu::noinline]] bool Requester::has_pages(const Work& work, Burst& out) {
  const SendWindow& window = flow_.window;
  if (work.sge_count == 0 || window.next() < window.sent()) return true;
  if (stall_.is_on()) return false;
  const uint64_t mtu = qp_.attributes.mtu;
  const uint64_t offset = (window.next() - work.first) * mtu;
  const uint64_t length = std::min(packets_of_next(work) * mtu, work.length - offset);
  const auto errand = mr::missing_pages(
      qp_.local_keys(), qp_.pd, work.needs_response() ? mr::Direction::write : mr::Direction::read,
      work.sges(), offset, length, work.length - offset - length);
  if (!errand) return true;
  if (const auto refusal = stall_.await(*errand, window.psn_of(window.next()), context_, out))
    queue_.fail(window.next_work(), WcStatus::local_protection, {*refusal}, out);
  return false;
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
  if (qp_.type != QpType::ud) {
    // A static QP's route follows each request that it gets, so its own requests have another.
    const AddressBook* const own = qp_.is_static ? context_.addresses : nullptr;
    return own != nullptr && !own->empty() ? &own->begin()->second.route : &context_.route;
  }
  const auto found = context_.addresses->find(work.request.datagram.address_handle);
  return found == context_.addresses->end() || found->second.pd != qp_.pd ? nullptr
                                                                          : &found->second.route;
}

Requester::Step Requester::send_next(Work& work, const wire::Draft*& latest, Burst& out) {
  SendWindow& window = flow_.window;
  Piece piece = piece_of(work, window.next(), qp_);
  const Step step = send_piece(window.next_work(), piece, window.next(), latest, out);
  if (step != Step::sent) return step;
  if (window.next() < window.sent()) count_repeat(piece);
  window.on_sent(piece.packets, work.end, work.needs_response());
  if (!is_reliable(qp_.type)) window.acknowledge_all();
  flow_.pacer.recount();
  return Step::sent;
}

// A repair's packets have their place in the windows already.
[[gnu::noinline]] Requester::Step Requester::send_repair(const wire::Draft*& latest, Burst& out) {
  if (!qp_.can_send()) return Step::waiting;
  Step step = resend_run(latest, out);
  if (step == Step::sent && flow_.repair.wants_last()) step = resend_last(latest, out);
  if (step != Step::sent) return step;
  if (latest != nullptr) latest->request_ack();
  flow_.on_repair_sent(out.now, out.tuning);
  return step;
}

Requester::Step Requester::resend_run(const wire::Draft*& latest, Burst& out) {
  Repair& repair = flow_.repair;
  // Only a Read that the peer is known to have executed may be asked for in part.
  const bool lacks_responses = repair.kind() == Repair::Kind::responses;
  for (uint64_t number = flow_.window.unacked_work(); repair.next() < repair.end();) {
    const Work& work = queue_[number];
    if (work.end <= repair.next()) {
      ++number;
    } else if (lacks_responses && !work.needs_response()) {
      repair.on_sent_before(std::min(work.end, repair.end()));
    } else {
      Piece piece = piece_of(work, repair.next(), qp_, lacks_responses ? repair.end() : no_packet);
      const Step step = resend(number, piece, repair.next(), latest, out);
      if (step != Step::sent) return step;
      repair.on_sent_before(repair.next() + piece.packets);
    }
  }
  return Step::sent;
}

// A Read's last piece is asked for whole: after a part, rxe refuses to replay what lies before it.
Requester::Step Requester::resend_last(const wire::Draft*& latest, Burst& out) {
  const SendWindow& window = flow_.window;
  uint64_t number = window.next_work();
  while (number == queue_.tail() || queue_[number].first >= window.next()) --number;
  const Work& work = queue_[number];
  Sequence at = window.next() - 1;
  if (work.opcode() == WrOpcode::read)
    at -= work.place_in_piece(static_cast<uint32_t>(at - work.first));
  if (at >= flow_.repair.end()) {
    Piece piece = piece_of(work, at, qp_);
    if (const Step step = resend(number, piece, at, latest, out); step != Step::sent) return step;
  }
  flow_.repair.on_last(at);
  return Step::sent;
}

// A work that has failed sends no more, and nor does any behind it.
Requester::Step Requester::resend(uint64_t number, Piece& piece, Sequence at,
                                  const wire::Draft*& latest, Burst& out) {
  if (number >= queue_.first_failed()) return Step::sent;
  if (context_.throttle.holds_back(out.now)) return Step::throttled;
  const Step step = send_piece(number, piece, at, latest, out);
  if (step == Step::sent) count_repeat(piece);
  return step == Step::no_room ? step : Step::sent;
}

void Requester::count_repeat(const Piece& piece) {
  ++context_.counters.retransmitted;
  flow_.on_sent_again(piece.packets);
}

Requester::Step Requester::send_piece(uint64_t number, Piece& piece, Sequence at,
                                      const wire::Draft*& latest, Burst& out) {
  if (owed_flush_) return Step::no_room;
  const Work& work = queue_[number];
  const wire::Route* route = route_for(work);
  if (route == nullptr) {
    const Refusal refusal{.reason = Reason::work_request_invalid,
                          .actual = work.request.datagram.address_handle,
                          .field = "address handle"};
    queue_.fail(number, WcStatus::local_qp_operation, {refusal}, out);
    return Step::waiting;
  }
  piece.headers.psn = flow_.window.psn_of(at);
  const PacketId id{piece.headers.opcode, piece.headers.psn};
  const wire::Draft* draft =
      out.frame(context_, stream_, *route, piece.headers, piece.payload_bytes);
  if (draft == nullptr) return Step::no_room;
  if (id.opcode == wire::op::flush && may_face_rxe_ && route->path().reach == wire::Reach::wire) {
    owed_flush_ = {number, piece.headers};
    send_owed_flush(out);
  }

  if (work.is_inline()) {
    std::memcpy(draft->payload(), work.data + piece.offset, piece.payload_bytes);
  } else if (const auto refusal =
                 mr::walk(qp_.local_keys(), qp_.pd, 0, work.sges(), piece.offset,
                          piece.payload_bytes, [&](mr::Place place, size_t done, size_t length) {
                            out.copies.read(place, {draft->payload() + done, length}, stream_,
                                            out.tag_for_frame(id, number));
                          })) {
    out.cancel_frame();
    queue_.fail(number, WcStatus::local_protection, {*refusal, id}, out);
    return Step::waiting;
  }

  latest = draft;
  context_.throttle.on_sent(out.now, draft->length);
  return Step::sent;
}

// rxe drops a Flush with the right ICRC, and a NIC one with rxe's, so a peer that may be either
// gets both. Returns false if the second must still wait for room.
[[gnu::noinline]] bool Requester::send_owed_flush(Burst& out) {
  const auto& [number, headers] = *owed_flush_;
  const bool is_open = number >= flow_.window.unacked_work() && number < queue_.first_failed();
  if (is_open && may_face_rxe_ && qp_.can_send()) {
    if (out.frame(context_, stream_, context_.route, headers, 0) == nullptr) return false;
    out.seal_for_rxe();
  }
  owed_flush_.reset();
  return true;
}

bool Requester::settle(Burst& out) {
  if (!qp_.send_ring) return false;
  const bool unblocked = completer_.settle(out);
  check_invariants();
  return unblocked && qp_.can_send() &&
         (flow_.window.next_work() != queue_.tail() || queue_.can_take() ||
          flow_.repair.is_pending());
}

void Requester::check_invariants() const {
  flow_.check_invariants();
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
