#include "transport/requester/requester.hpp"

#include "mr/sge_list.hpp"

namespace uroce::transport {
namespace {

using namespace std::chrono_literals;

// Each turn's last packet asks for an ACK, so the window is refilled while half is in flight.
constexpr uint32_t turn_packets = limits::qp_window / 2;
// A peer that is a process may be off its core for milliseconds, so shorter timeouts are raised.
constexpr unsigned least_timeout = 12;
// Packets unanswered for this long have left the peer's ring, one way or the other. A QP whose
// peer QP is dead must not keep the window from the others.
constexpr Duration share_lifetime = 50ms;

}  // namespace

Requester::Requester(Channel& channel, WindowShare& share)
    : channel_(channel), qp_(channel.qp), share_(share), queue_(channel) {
  if (qp_.send_ring && qp_.type == QpType::rc) awaited_.set_capacity(limits::rd_atomic);
}

void Requester::start() {
  first_psn_ = qp_.attributes.sq_psn;
  acked_ = next_ = sent_ = end_ = share_from_ = 0;
  retries_ = rnr_retries_ = 0;
  went_back_ = false;
  heard_ = "";
  stray_ = 0;
  resumed_at_ = 0;
}

void Requester::reset() {
  queue_.discard_all();
  abandon();
}

// Forgets the packets under way, once their work is gone.
void Requester::abandon() {
  unacked_work_ = next_work_ = queue_.tail();
  acked_ = next_ = end_ = sent_;
  first_error_work_ = no_work;
  awaited_.clear();
  rnr_waiting_ = false;
  retry_at_ = release_share_at_ = never;
  share_.leave();
}

bool Requester::take_turn(Burst& out) {
  if (!qp_.send_ring) return false;
  const bool idle = next_ == acked_;
  const wire::Draft* latest = nullptr;
  Step step = Step::sent;
  const bool admitted = share_.begin_turn();
  uint64_t wants_window = 0;
  for (uint32_t budget = turn_packets; budget != 0 && step == Step::sent; --budget) {
    Work* work = next_work(out);
    if (work == nullptr || !may_send(*work)) {
      step = Step::waiting;
    } else if (work->is_local()) {
      execute_local(*work, out);
    } else if (!admitted || !share_.reserve(packets_of_next(*work))) {
      wants_window = packets_of_next(*work);
      step = Step::waiting;
    } else {
      step = send_piece(*work, latest, out);
    }
  }
  if (latest != nullptr || wants_window == 0) share_.stop_waiting();
  if (wants_window != 0) share_.wait_for(wants_window);
  if (latest != nullptr && qp_.type == QpType::rc) {
    latest->request_ack();
    if (idle || retry_at_ == never) restart_timers(out);
    if (share_.held() != 0)
      release_share_at_ = std::min(release_share_at_, out.now + share_lifetime);
  }
  return step != Step::waiting;
}

Work* Requester::next_work(Burst& out) {
  if (!qp_.can_send() || rnr_waiting_ || next_work_ >= first_error_work_) return nullptr;
  if (next_work_ == queue_.tail()) {
    // In SQD, what has begun is finished and nothing else is started.
    if (qp_.state() == QpState::sqd || !queue_.can_take()) return nullptr;
    if (const auto refusal = queue_.take(end_, out.port_mtu)) {
      refuse(next_work_, queue_[next_work_].status, *refusal, std::nullopt, out);
      return nullptr;
    }
    end_ = queue_[next_work_].end;
  }
  return &queue_[next_work_];
}

bool Requester::may_send(const Work& work) const {
  // A bind or an invalidate must not overtake what was posted before it.
  if (work.is_local()) return acked_ == work.first;
  if (work.has(send_flag::fence) && next_ == work.first && !awaited_.empty()) return false;
  if (work.needs_response() &&
      awaited_.size() >= std::max<size_t>(qp_.attributes.max_rd_atomic, 1)) {
    return false;
  }
  // After an RNR NAK one packet finds out whether the peer is ready, not a whole window.
  const uint32_t window = rnr_retries_ != 0 ? 1 : limits::qp_window;
  return next_ == acked_ || next_ - acked_ + packets_of_next(work) <= window;
}

// The most PSNs that the next request takes.
uint64_t Requester::packets_of_next(const Work& work) const {
  return work.opcode() == WrOpcode::read ? std::min<uint64_t>(read_piece, work.end - next_) : 1;
}

void Requester::execute_local(Work& work, Burst& out) {
  const bool binds = work.opcode() == WrOpcode::bind_window;
  const auto refusal = binds ? qp_.keys->bind(work.request.bind, qp_.accessor())
                             : qp_.keys->invalidate(Rkey{work.request.immediate}, qp_.accessor());
  if (refusal) {
    const WcStatus status = binds ? WcStatus::window_bind : WcStatus::local_qp_operation;
    return refuse(next_work_, status, *refusal, std::nullopt, out);
  }
  unacked_work_ = ++next_work_;
}

const wire::Route* Requester::route_for(const Work& work) const {
  if (qp_.type != QpType::ud) return &channel_.route;
  const auto found = channel_.addresses->find(work.request.datagram.address_handle);
  return found == channel_.addresses->end() || found->second.pd != qp_.pd ? nullptr
                                                                          : &found->second.route;
}

Requester::Step Requester::send_piece(Work& work, const wire::Draft*& latest, Burst& out) {
  const wire::Route* route = route_for(work);
  if (route == nullptr) {
    const Refusal refusal{Reason::work_request_invalid, 0, work.request.datagram.address_handle, 0,
                          "address handle"};
    refuse(next_work_, WcStatus::local_qp_operation, refusal, std::nullopt, out);
    return Step::waiting;
  }
  Piece piece = piece_of(work, next_, qp_);
  piece.headers.psn = psn_of(next_);
  const PacketId id{piece.headers.opcode, piece.headers.psn};
  const wire::Draft* draft =
      out.frame(channel_, stream_, *route, piece.headers, piece.payload_bytes);
  if (draft == nullptr) return Step::no_room;

  if (work.is_inline()) {
    std::memcpy(draft->payload(), work.data + piece.offset, piece.payload_bytes);
  } else if (const auto refusal =
                 mr::walk(*qp_.keys, qp_.pd, 0, work.sges(), piece.offset, piece.payload_bytes,
                          [&](mr::Place place, size_t done, size_t length) {
                            out.copies.read(place, {draft->payload() + done, length}, stream_,
                                            out.tag_for_frame(id, next_work_));
                          })) {
    out.cancel_frame();
    refuse(next_work_, WcStatus::local_protection, *refusal, id, out);
    return Step::waiting;
  }

  latest = draft;
  if (next_ < sent_) {
    ++channel_.counters.retransmitted;
    if (next_ == acked_) resumed_at_ = next_;
  }
  next_ += piece.packets;
  sent_ = std::max(sent_, next_);
  if (work.needs_response()) awaited_.push_back(next_);
  if (next_ == work.end) ++next_work_;
  if (qp_.type != QpType::rc) {
    acked_ = next_;
    unacked_work_ = next_work_;
  }
  update_share();
  return Step::sent;
}

void Requester::update_share() { share_.hold(next_ - std::clamp(share_from_, acked_, next_)); }

void Requester::restart_timers(Burst& out) {
  const unsigned timeout = qp_.attributes.timeout;
  const bool waits = next_ != acked_ && timeout != 0;
  retry_at_ = waits ? out.now + ack_timeout() : never;
  release_share_at_ = share_.held() != 0 ? out.now + share_lifetime : never;
}

Duration Requester::ack_timeout() const {
  return ib_timeout(std::max<unsigned>(qp_.attributes.timeout, least_timeout));
}

// Marks a work as failed. The QP fails once all the work before it has completed.
void Requester::refuse(uint64_t work, WcStatus status, const Refusal& refusal,
                       std::optional<PacketId> packet, Burst& out) {
  if (work >= first_error_work_) return;
  queue_[work].status = status;
  first_error_work_ = work;
  first_error_ = {refusal, packet};
  Incident incident = channel_.incident(refusal, packet);
  incident.answer = Answer::completion;
  incident.outgoing = true;
  incident.fatal = qp_.type == QpType::rc;
  out.report(incident);
}

bool Requester::settle(Burst& out) {
  if (!qp_.send_ring) return false;
  if (const auto failed = std::exchange(stream_.failed, std::nullopt)) {
    refuse(failed->message, WcStatus::local_protection, {Reason::memory_fault},
           PacketId{failed->opcode, failed->psn}, out);
    // The frames that were dropped with it may have held the only request for an ACK.
    if (qp_.type == QpType::rc) go_back();
  }
  while (qp_.can_send() && queue_.head() < std::min(unacked_work_, first_error_work_)) {
    if (queue_[queue_.head()].is_send()) ++channel_.counters.sends_completed;
    complete(WcStatus::success, out);
    unblocked_ = true;
  }
  if (qp_.can_send() && queue_.head() == first_error_work_) {
    const WcStatus status = queue_[first_error_work_].status;
    // The state changes first: a program that sees the error must find the QP failed.
    if (qp_.type == QpType::rc) {
      qp_.fail(first_error_);
    } else {
      qp_.set_state(QpState::sqe);
    }
    complete(status, out);
  }
  if (qp_.state() == QpState::error || qp_.state() == QpState::sqe) flush(out);
  return std::exchange(unblocked_, false) && qp_.can_send() &&
         (next_work_ != queue_.tail() || queue_.can_take());
}

void Requester::complete(WcStatus status, Burst& out) {
  const bool wanted = status != WcStatus::success || qp_.signal_all ||
                      queue_[queue_.head()].has(send_flag::signaled);
  const Completion completion = queue_.pop(status);
  if (wanted) out.post(channel_, *qp_.send_cq, completion);
}

void Requester::flush(Burst& out) {
  while (!is_drained()) complete(WcStatus::flushed, out);
  for (uint32_t left = qp_.send_ring.posted(); left != 0; --left) complete(WcStatus::flushed, out);
  abandon();
}

}  // namespace uroce::transport
