#include "transport/responder/responses.hpp"

namespace uroce::transport {
namespace {

constexpr uint32_t slice_packets = 32;

uint8_t read_opcode(bool first, bool last) {
  if (first) return last ? wire::op::read_only : wire::op::read_first;
  return last ? wire::op::read_last : wire::op::read_middle;
}

}  // namespace

void Responses::Response::aim_at(const wire::Packet& request, uint32_t current_msn) {
  begun = false;
  msn = current_msn;
  next = request.psn;
  address = request.address;
  rkey = request.rkey;
  remaining = request.length;
}

void Responses::set_depth(uint32_t depth) {
  saved_.rset_capacity(depth);
  owed_ = static_cast<uint32_t>(std::ranges::count(saved_, true, &Response::owed));
}

void Responses::clear() {
  saved_.clear();
  owed_ = 0;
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
  acknowledgement_.reset();
}

Verdict Responses::check_depth() const {
  const size_t depth = saved_.capacity();
  if (depth == 0) return Refusal{Reason::rd_atomic_depth_zero};
  // A replay may be overwritten: the new request shows that the requester has the original.
  if (saved_.full() && saved_.front().owed && !saved_.front().replayed) {
    return Refusal{Reason::rd_atomic_depth_exceeded, depth, depth + 1};
  }
  return std::nullopt;
}

[[gnu::flatten]] void Responses::add(const wire::Packet& request, uint32_t msn, uint64_t original) {
  const wire::Operation operation = request.info().operation;
  const uint32_t mtu = channel_.qp.attributes.mtu;
  if (saved_.full() && saved_.front().owed) --owed_;
  saved_.push_back({operation, request.psn, packets_for(request.length, mtu), original});
  saved_.back().aim_at(request, msn);
  ++owed_;
  acknowledgement_.reset();  // This response acknowledges all before it.
}

bool Responses::replay(const wire::Packet& request, uint32_t msn) {
  const uint32_t packets = packets_for(request.length, channel_.qp.attributes.mtu);
  const auto match = std::find_if(saved_.rbegin(), saved_.rend(), [&](const Response& response) {
    return response.operation == request.info().operation &&
           request.psn.since(response.first) + uint64_t{packets} <= response.packets;
  });
  if (match == saved_.rend()) return false;
  if (!match->owed) {
    match->owed = match->replayed = true;
    ++owed_;
  }
  match->aim_at(request, msn);
  return true;
}

[[gnu::flatten]] void Responses::acknowledge(Psn psn, uint8_t syndrome, uint32_t msn, Burst& out) {
  const Acknowledgement next{psn, syndrome, msn};
  if (!owes() && send_acknowledgement(next, out)) return;
  // A waiting NAK says all that a duplicate's ACK would.
  if (!acknowledgement_ || acknowledgement_->psn != psn + 1) acknowledgement_ = next;
}

[[gnu::flatten]] std::optional<Responses::Lapse> Responses::send(Burst& out) {
  // A frame behind a failed write is dropped, and the response in it would count as sent.
  out.copies.flush_writes();
  if (stream_.failed) return std::nullopt;
  for (uint32_t budget = slice_packets; owed_ != 0;) {
    Response& response = oldest_owed();
    if (response.operation != wire::Operation::read) {
      if (!send_atomic(response, out)) return std::nullopt;
    } else if (auto refusal = send_read(response, budget, out)) {
      return Lapse{*refusal, response.next};
    } else if (response.owed) {
      return std::nullopt;
    }
  }
  if (acknowledgement_ && send_acknowledgement(*acknowledgement_, out)) acknowledgement_.reset();
  return std::nullopt;
}

Responses::Response& Responses::oldest_owed() {
  auto at = saved_.end();
  for (uint32_t left = owed_; left != 0;) left -= (--at)->owed ? 1 : 0;
  return *at;
}

void Responses::settle(Response& response) {
  response.owed = false;
  --owed_;
}

bool Responses::send_acknowledgement(const Acknowledgement& acknowledgement, Burst& out) {
  const wire::Headers headers{.opcode = wire::op::acknowledge,
                              .syndrome = acknowledgement.syndrome,
                              .dest_qpn = channel_.qp.attributes.dest_qpn,
                              .psn = acknowledgement.psn,
                              .msn = acknowledgement.msn};
  return out.frame(channel_, stream_, channel_.route, headers, 0) != nullptr;
}

bool Responses::send_atomic(Response& response, Burst& out) {
  // An Atomic Write is answered like a Read of no bytes.
  const bool is_write = response.operation == wire::Operation::atomic_write;
  const wire::Headers headers{
      .opcode = is_write ? wire::op::read_only : wire::op::atomic_acknowledge,
      .syndrome = wire::syndrome::ack,
      .dest_qpn = channel_.qp.attributes.dest_qpn,
      .psn = response.next,
      .msn = response.msn,
      .operand = response.original};
  if (out.frame(channel_, stream_, channel_.route, headers, 0) == nullptr) return false;
  settle(response);
  return true;
}

Verdict Responses::send_read(Response& response, uint32_t& budget, Burst& out) {
  const qp::QueuePair& qp = channel_.qp;
  mr::Place place;
  if (response.remaining != 0) {
    if (auto refusal = qp.keys->check_remote(response.rkey, qp.accessor(), response.address,
                                             response.remaining, rights::remote_read, place)) {
      return refusal;
    }
  }
  for (; budget != 0 && response.owed; --budget) {
    const uint32_t size = std::min(response.remaining, qp.attributes.mtu);
    const bool last = size == response.remaining;
    const wire::Headers headers{.opcode = read_opcode(!response.begun, last),
                                .syndrome = wire::syndrome::ack,
                                .dest_qpn = qp.attributes.dest_qpn,
                                .psn = response.next,
                                .msn = response.msn};
    const wire::Draft* draft = out.frame(channel_, stream_, channel_.route, headers, size);
    if (draft == nullptr) break;
    if (size != 0) {
      const PacketId id{wire::op::read_request, response.next};
      out.copies.read(place, {draft->payload(), size}, stream_,
                      out.tag_for_frame(id, (response.msn - 1) & mask24));
    }
    place.address += size;
    response.address += size;
    response.remaining -= size;
    response.next = response.next + 1;
    response.begun = true;
    if (last) settle(response);
  }
  return std::nullopt;
}

}  // namespace uroce::transport
