#include "explain/stream.hpp"

#include <algorithm>

#include "explain/judge/requester.hpp"
#include "explain/judge/responder.hpp"
#include "transport/wire/crc.hpp"

namespace uroce::explain {
namespace {

uint32_t digest_of(Bytes bytes) { return wire::fastest_crc().of_long(0, bytes, nullptr); }

}  // namespace

Request Request::of(const Frame& frame, const Event& event, Position position) {
  const bool needs_response = transport::needs_response(frame.info().operation);
  const uint32_t length = frame.info().operation == wire::Operation::read ? 0 : frame.length;
  return {.event = event,
          .position = position,
          .first_frame = event.frame,
          .first_ordinal = event.ordinal,
          .first_time = event.time,
          .silent_since = event.time,
          .operands = digest_of(
              bytes_of(std::array{frame.operand, frame.compare,
                                  uint64_t{frame.immediate} << 32 | length, uint64_t{frame.srq}})),
          .payload = digest_of(frame.payload.first(frame.payload_held)),
          .payload_held = static_cast<uint16_t>(frame.payload_held),
          .pkey = frame.pkey,
          .wants_answer = frame.is_reliable() && (frame.ack_request || needs_response)};
}

void Request::set_span(uint32_t mtu) {
  if (!is_read()) return;
  const bool has_length = event.has_headers && !is_damaged();
  span = has_length ? read_span(event.bytes, mtu != 0 ? mtu : least_mtu) : far_psns;
  span_is_guess = !has_length || (mtu == 0 && span > 1);
}

bool Request::has_part(const Request& other, uint32_t mtu) const {
  if (!other.is_read() || other.event.rkey != event.rkey) return false;
  const uint64_t offset = other.event.address - event.address;
  const uint64_t end = offset + other.event.bytes;
  if (offset > event.bytes || end > event.bytes) return false;
  const auto packets = static_cast<uint64_t>(other.position - position);
  for (uint32_t size = least_mtu; size <= limits::mtu; size *= 2) {
    if ((mtu == 0 || mtu == size) && offset == packets * size &&
        (end == event.bytes || (end % size == 0 && end != offset))) {
      return true;
    }
  }
  return false;
}

const char* Request::difference(const Request& again, uint32_t mtu) const {
  if (event.opcode != again.event.opcode) return "opcode";
  if (((pkey ^ again.pkey) & ~wire::full_member) != 0) return "P_Key";
  if (!event.has_headers || !again.event.has_headers) return nullptr;
  if (event.rkey != again.event.rkey) return "rkey";
  if (is_read()) {
    // What the capture has of it may itself be a part.
    const bool is_more = !starts_whole && position == again.position && again.has_part(*this, mtu);
    return is_more || has_part(again, mtu) ? nullptr : "address or length";
  }
  if (event.address != again.event.address) return "address";
  if (event.bytes != again.event.bytes) return "length";
  if (operands != again.operands) return "operand, immediate, SRQ or DMA length";
  return payload_held == again.payload_held && payload != again.payload ? "payload" : nullptr;
}

// A Read's leaves out the length, as its start may be asked for again.
uint32_t Request::fingerprint() const {
  return digest_of(
      bytes_of(std::array<uint64_t, 4>{event.opcode, event.address, operands, payload}));
}

Stream::Stream(Position start) : cursor(start), answered(start), first(start) {}
Stream::~Stream() = default;

Stream::Requests::iterator Stream::after(Position position) {
  if (requests.empty() || position >= requests.back().position) return requests.end();
  return std::ranges::upper_bound(requests, position, {}, &Request::position);
}

Request* Stream::find(Position position) {
  const auto next = after(position);
  if (next == requests.begin()) return nullptr;
  Request& request = *std::prev(next);
  return position < request.end() ? &request : nullptr;
}

bool Stream::has_failed() const {
  return latest_nak && latest_nak->syndrome > wire::syndrome::sequence_error;
}

// It keeps what a NAK or a duplicate may yet name, within bounds, and forgets in batches.
void Stream::insert(const Request& request) {
  constexpr ptrdiff_t kept_answered = 32;
  constexpr ptrdiff_t kept_at_most = 2048;
  if (request.position <= first) {
    first = request.position;
    first_fingerprint = request.fingerprint();
  }
  has_guesses |= request.span_is_guess;
  Request& added = *requests.insert(after(request.position), request);
  set_span(added, added.span);
  cursor = added.end();
  if (added.info().is_last() && added.position >= counted_from)
    first_message_end = std::min(first_message_end, added.end());

  const ptrdiff_t size = std::ssize(requests);
  ptrdiff_t forgotten = size > kept_at_most + kept_at_most / 4 ? size - kept_at_most : 0;
  if (cursor > counted_from && size >= 2 * kept_answered && requests[size / 2].end() <= answered)
    forgotten = std::max(forgotten, after(answered - 1) - requests.begin() - kept_answered);
  if (forgotten <= 0) return;
  counted_from = std::max(counted_from, requests[forgotten - 1].end());
  requests.erase(requests.begin(), requests.begin() + forgotten);
}

// No request takes the PSN of the next.
void Stream::set_span(Request& read, Position span) {
  if (&read != &requests.back()) span = std::min(span, (&read)[1].position - read.position);
  if (cursor == read.end()) cursor = read.position + span;
  read.span = span;
}

void Stream::settle_reads(uint32_t mtu) {
  if (mtu == 0 || !std::exchange(has_guesses, false)) return;
  for (Request& read : requests) {
    if (!read.span_is_guess || !read.event.has_headers || read.is_damaged()) continue;
    const Position span = read_span(read.event.bytes, mtu);
    set_span(read, span);
    read.span_is_guess = false;
    read.is_ambiguous |= read.span != span;
  }
}

void Stream::shorten_read_before(const Request& next) {
  Request* const read = find(next.position);
  if (read == nullptr || !read->span_is_guess) return;
  const bool has_length = read->event.has_headers && !read->is_damaged();
  const Position least = has_length ? read_span(read->event.bytes, limits::mtu) : 1;
  if (next.position >= read->position + least && !(has_length && read->has_part(next, 0)))
    set_span(*read, next.position - read->position);
}

}  // namespace uroce::explain
