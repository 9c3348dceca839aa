// The recent requests of a flow, in the order of their PSNs, and how far they are answered.
#pragma once

#include <memory>
#include <utility>
#include <vector>

#include "explain/position.hpp"
#include "explain/timeline.hpp"
#include "transport/responder/checks.hpp"

namespace uroce::explain {

constexpr uint32_t least_mtu = 256;

// PSNs that a Read of `bytes` takes.
constexpr Position read_span(uint32_t bytes, uint32_t mtu) {
  return bytes == 0 ? 1 : (Position{bytes} + mtu - 1) / mtu;
}

// A request packet, as it was last sent.
struct Request {
  static Request of(const Frame& frame, const Event& event, Position position);

  Event event;
  Position position = 0;
  Position span = 1;
  FrameNumber first_frame{};
  uint64_t first_ordinal = 0;
  Nanoseconds first_time = 0;
  Nanoseconds silent_since = 0;
  uint32_t tries = 1;
  uint32_t silent_tries = 1;  // Those since the latest NAK of it or of an earlier packet.
  uint32_t operands = 0;      // A digest of its operands and its immediate.
  uint32_t payload = 0;       // A digest of the bytes that the capture holds of it.
  uint16_t payload_held = 0;
  uint16_t pkey = 0;
  std::optional<Reason> fault{};  // What is wrong in the packet itself.
  bool span_is_guess = false;     // A Read at an unknown MTU: `span` is the most that it can be.
  bool wants_answer = false;
  bool follows_seen = false;  // It was checked against the packet before it.
  bool starts_whole = false;  // It is not the rest of a Read that the capture lacks.
  bool is_split = false;      // A part of this Read has been asked for again.
  bool is_ambiguous = false;  // Its PSN has had another request, which may be what took effect.

  // The responder's judge keeps these.
  uint32_t responses_in_order = 0;  // From its first on. After any other, UINT32_MAX.
  bool has_response = false;        // Of its own kind.
  bool was_last_when_answered = false;
  std::optional<uint32_t> messages{};  // Those that are complete with it.
  std::optional<uint64_t> original{};  // What an atomic first returned.

  Position end() const { return position + span; }
  // It drew a NAK or came after one, and has not been sent again. A responder may have discarded
  // it, or may keep it until the gap is filled.
  bool is_held_up() const { return silent_tries == 0; }
  bool is_damaged() const { return fault == Reason::icrc_mismatch; }
  // Its headers are all there, and are those that its responder saw.
  bool is_certain() const { return event.has_headers && !is_damaged() && !is_ambiguous; }
  const wire::OpcodeInfo& info() const { return wire::info(event.opcode); }
  wire::Operation operation() const { return info().operation; }
  bool is_read() const { return operation() == wire::Operation::read; }
  void set_span(uint32_t mtu);
  // Does `other` ask for the bytes of this Read that belong to its PSN?
  bool has_part(const Request& other, uint32_t mtu) const;
  // What `again`, which has one of its PSNs, has changed, or null.
  const char* difference(const Request& again, uint32_t mtu) const;
  uint32_t fingerprint() const;
};

class RequesterJudge;
class ResponderJudge;

// A QP that is reset, or a new one with its number, has a new stream.
struct Stream {
  using Requests = std::vector<Request>;

  struct Nak {
    FrameNumber frame{};
    Psn psn{};
    uint8_t syndrome = 0;
  };

  explicit Stream(Position start);
  ~Stream();

  Position locate(Psn psn) const { return position_of(psn, cursor); }
  // What follows the highest request. There must be one.
  Position frontier() const { return requests.back().end(); }
  Requests::iterator after(Position position);
  // The request that takes this PSN.
  Request* find(Position position);
  bool is_asked_for(Psn psn) const { return owes_resend && latest_nak->psn == psn; }
  bool has_failed() const;

  void insert(const Request& request);
  void set_span(Request& read, Position span);
  // A Read's PSNs depend on the MTU. Until that is known, other requests show where they end.
  void settle_reads(uint32_t mtu);
  void shorten_read_before(const Request& next);

  Requests requests;
  Position cursor;                    // What follows the latest packet.
  Position answered;                  // All before it is acknowledged.
  Position counted_from = INT64_MIN;  // Requests before it are counted, and forgotten.
  Position first;                     // The lowest that it has had.
  Position first_message_end = INT64_MAX;
  uint32_t first_fingerprint = 0;
  uint32_t operations_done = 0;  // A bit for each wire::Operation that was acknowledged.
  uint64_t repeats = 0;          // Packets that were sent again.
  transport::Message message{};
  std::optional<Position> message_next{};  // Where `message` holds.
  std::optional<Position> went_back_to{};  // Among the forgotten.
  std::optional<Nak> latest_nak{};
  std::optional<uint32_t> latest_msn{};
  bool starts_with_qp = false;  // The CM has shown that nothing came before `first`.
  bool has_taken_immediate = false;
  bool has_guesses = false;
  bool resending = false;
  bool owes_resend = false;  // Nothing has been sent again for that NAK yet.

  // From the first answer on, and from the first NAK on.
  std::unique_ptr<ResponderJudge> responder;
  std::unique_ptr<RequesterJudge> requester;
};

}  // namespace uroce::explain
