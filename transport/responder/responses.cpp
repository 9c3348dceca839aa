#include "transport/responder/responses.hpp"

#include "common/invariant.hpp"

namespace uroce::transport {
namespace {

constexpr uint32_t slice_packets = 32;

}  // namespace

void Responses::Response::aim_at(const wire::Packet& request, uint32_t current_msn,
                                 wire::Marking current_marking) {
  begun = false;
  msn = current_msn;
  next = request.psn;
  address = request.address;
  rkey = request.rkey;
  srq = request.srq;
  remaining = request.length;
  marking = current_marking;
}

void Responses::set_depth(uint32_t depth) {
  saved_.rset_capacity(depth);
  owed_ = static_cast<uint32_t>(std::ranges::count(saved_, true, &Response::owed));
}

void Responses::clear() {
  saved_.clear();
  owed_ = 0;
  detour_.owed = false;
  acknowledgement_.reset();
}

void Responses::rewind_to(Psn psn, Psn refused) {
  while (!saved_.empty() && classify(saved_.back().first, psn) != PsnOrder::duplicate) {
    saved_.pop_back();
  }
  for (Response& response : saved_) {
    const Psn last = response.first + (response.packets - 1);
    if (classify(last, refused) != PsnOrder::duplicate) response.owed = false;
  }
  owed_ = static_cast<uint32_t>(std::ranges::count(saved_, true, &Response::owed));
  detour_.owed = false;
  acknowledgement_.reset();
}

Objection Responses::check_depth() const {
  if (saved_.empty() && saved_.full()) return Refusal{Reason::rd_atomic_depth_zero};
  // A replay may be overwritten: the new request shows that the requester has the original.
  if (owed_ != 0 && saved_.full() && saved_.front().owed && !saved_.front().replayed) {
    const size_t depth = saved_.capacity();
    return Refusal{
        .reason = Reason::rd_atomic_depth_exceeded, .expected = depth, .actual = depth + 1};
  }
  return std::nullopt;
}

// In place: a wide copy of what was just written in parts stalls the CPU.
Responses::Response& Responses::save(const wire::Packet& request, uint32_t packets,
                                     uint64_t original) {
  saved_.push_back();
  Response& response = saved_.back();
  response.operation = request.info().operation;
  response.first = request.psn;
  response.packets = packets;
  response.original = original;
  return response;
}

bool Responses::answer_at_once(const wire::Packet& request, uint32_t msn, mr::Place place,
                               uint64_t original, Burst& out) {
  if (owes() || request.length > context_.qp.attributes.mtu || !writes_have_landed(out))
      [[unlikely]]
    return false;
  const wire::Operation operation = request.info().operation;
  const bool sent = operation == wire::Operation::read
                        ? send_data(context_.route, wire::op::read_only, request.psn, msn, place,
                                    request.length, out)
                        : send_result(context_.route, operation, request.psn, msn, original, out);
  if (sent) save(request, 1, original);
  return sent;
}

void Responses::add(const wire::Packet& request, uint32_t msn, uint64_t original) {
  if (saved_.full() && saved_.front().owed) --owed_;
  Response& response =
      save(request, packets_for(request.length, context_.qp.attributes.mtu), original);
  response.aim_at(request, msn, marking());
  response.owed = true;
  ++owed_;
  acknowledgement_.reset();  // This response acknowledges all before it.
}

bool Responses::replay(const wire::Packet& request, uint32_t msn, bool is_repair) {
  const uint32_t packets = packets_for(request.length, context_.qp.attributes.mtu);
  const auto match = std::find_if(saved_.rbegin(), saved_.rend(), [&](const Response& response) {
    return response.operation == request.info().operation &&
           request.psn.since(response.first) + uint64_t{packets} <= response.packets;
  });
  if (match == saved_.rend()) return false;
  if (!match->owed) {
    match->owed = match->replayed = true;
    ++owed_;
  } else if (is_repair) {
    const uint32_t start = request.psn.since(match->first);
    const bool starts_later = start > match->next.since(match->first);
    if (starts_later && start + packets <= end_of_owed(*match)) return true;
    if (starts_later || start + packets < end_of_owed(*match)) {
      detour_ = *match;
      detour_.aim_at(request, msn, marking());
      return true;
    }
  }
  match->aim_at(request, msn, marking());
  return true;
}

void Responses::acknowledge(Psn psn, uint8_t syndrome, uint32_t msn, Burst& out) {
  if (!owes() && send_acknowledgement(context_.route, {psn, syndrome, msn}, out)) [[likely]]
    return;
  acknowledgement_ = Acknowledgement{psn, syndrome, msn, marking()};
}

// The ACK has the PSN of the latest Send or Write. If it had that of a Read or an atomic whose
// response was lost, rxe would complete that request as a success, without its data.
void Responses::acknowledge_duplicate(Psn expected, uint32_t msn, Burst& out) {
  if (acknowledgement_ && acknowledgement_->psn == expected) return;  // That NAK says as much.
  Psn end = expected;
  for (auto at = saved_.rbegin(); at != saved_.rend() && at->first + at->packets == end; ++at)
    end = at->first;
  acknowledge(end.previous(), wire::syndrome::ack, msn, out);
}

std::optional<Responses::Lapse> Responses::send(Burst& out) {
  if (!writes_have_landed(out)) return std::nullopt;
  std::optional<wire::Route> spare;
  for (uint32_t budget = slice_packets; owed_ != 0 || detour_.owed;) {
    Response& response = detour_.owed ? detour_ : oldest_owed();
    const wire::Route& route = route_with(response.marking, spare);
    if (response.operation != wire::Operation::read) {
      response.owed = !send_result(route, response.operation, response.next, response.msn,
                                   response.original, out);
    } else if (auto refusal = send_read(route, response, budget, out)) {
      return Lapse{*refusal, response.next};
    }
    if (response.owed) return std::nullopt;
    if (&response != &detour_) --owed_;
  }
  if (acknowledgement_ &&
      send_acknowledgement(route_with(acknowledgement_->marking, spare), *acknowledgement_, out)) {
    acknowledgement_.reset();
  }
  return std::nullopt;
}

// The ring is walked only while something is owed, which a short request seldom is.
void Responses::check_invariants() const {
  if (owed_ == 0) return;
  uint32_t owed = 0;
  for (const Response& response : saved_) {
    if (!response.owed) continue;
    ++owed;
    invariant(end_of_owed(response) <= response.packets,
              "a response stays within the PSNs of its request");
  }
  invariant(owed == owed_, "the count of owed responses is that of the replay ring");
}

// A static QP's route follows its latest request, and an answer that has waited follows its own.
const wire::Route& Responses::route_with(wire::Marking wanted,
                                         std::optional<wire::Route>& spare) const {
  return wanted == marking() ? context_.route : spare.emplace(context_.route.path().with(wanted));
}

// Counted from the request's first PSN.
uint32_t Responses::end_of_owed(const Response& response) const {
  return response.next.since(response.first) +
         packets_for(response.remaining, context_.qp.attributes.mtu);
}

Responses::Response& Responses::oldest_owed() {
  auto at = saved_.end();
  for (uint32_t left = owed_; left != 0;) left -= (--at)->owed ? 1 : 0;
  return *at;
}

// A frame behind a failed write is dropped, and the response in it would count as sent.
bool Responses::writes_have_landed(Burst& out) {
  out.copies.flush_writes();
  return !stream_.failed;
}

bool Responses::send_acknowledgement(const wire::Route& route,
                                     const Acknowledgement& acknowledgement, Burst& out) {
  const wire::Headers headers{.opcode = wire::op::acknowledge,
                              .syndrome = acknowledgement.syndrome,
                              .dest_qpn = context_.qp.attributes.dest_qpn,
                              .psn = acknowledgement.psn,
                              .msn = acknowledgement.msn};
  return out.frame(context_, stream_, route, headers, 0) != nullptr;
}

bool Responses::send_result(const wire::Route& route, wire::Operation operation, Psn psn,
                            uint32_t msn, uint64_t original, Burst& out) {
  // An Atomic Write or a Flush is answered like a Read of no bytes.
  const bool has_no_result =
      operation == wire::Operation::atomic_write || operation == wire::Operation::flush;
  const wire::Headers headers{
      .opcode = has_no_result ? wire::op::read_only : wire::op::atomic_acknowledge,
      .syndrome = wire::syndrome::ack,
      .dest_qpn = context_.qp.attributes.dest_qpn,
      .psn = psn,
      .msn = msn,
      .operand = original};
  return out.frame(context_, stream_, route, headers, 0) != nullptr;
}

bool Responses::send_data(const wire::Route& route, uint8_t opcode, Psn psn, uint32_t msn,
                          mr::Place from, uint32_t size, Burst& out) {
  const wire::Headers headers{.opcode = opcode,
                              .syndrome = wire::syndrome::ack,
                              .dest_qpn = context_.qp.attributes.dest_qpn,
                              .psn = psn,
                              .msn = msn};
  if (context_.throttle.holds_back(out.now)) [[unlikely]]
    return false;
  const wire::Draft* draft = out.frame(context_, stream_, route, headers, size);
  if (draft == nullptr) [[unlikely]]
    return false;
  context_.throttle.on_sent(out.now, draft->length);
  if (size != 0) {
    const PacketId id{wire::op::read_request, psn};
    out.read_payload(from, size, stream_, out.tag_for_frame(id, (msn - 1) & mask24));
  }
  return true;
}

// An XRC_RECV QP may have gone on to another SRQ since the request came.
Objection Responses::check_read(const Response& response, mr::Place& place) const {
  const qp::QueuePair& qp = context_.qp;
  const mr::KeyTable* keys = qp.keys;
  mr::Accessor by = qp.accessor();
  if (qp.xrc_srqs != nullptr) [[unlikely]] {
    const auto found = qp.xrc_srqs->find(response.srq);
    if (found == qp.xrc_srqs->end())
      return Refusal{.reason = Reason::xrc_srq_unknown, .actual = response.srq, .field = "is gone"};
    keys = found->second.keys;
    by.pd = found->second.receives->pd();
  }
  return keys->check_remote(response.rkey, by, response.address, response.remaining,
                            rights::remote_read, place);
}

Objection Responses::send_read(const wire::Route& route, Response& response, uint32_t& budget,
                               Burst& out) {
  const qp::QueuePair& qp = context_.qp;
  mr::Place place;
  if (response.remaining != 0) {
    if (auto refusal = check_read(response, place)) return refusal;
  }
  for (; budget != 0 && response.owed; --budget) {
    const uint32_t size = std::min(response.remaining, qp.attributes.mtu);
    const bool last = size == response.remaining;
    const uint8_t opcode = wire::op::read_response(!response.begun, last);
    if (!send_data(route, opcode, response.next, response.msn, place, size, out)) break;
    place.address += size;
    response.address += size;
    response.remaining -= size;
    response.next = response.next + 1;
    response.begun = true;
    response.owed = !last;
  }
  return std::nullopt;
}

}  // namespace uroce::transport
