// A flow is the frames from one host to one QP. Two flows that answer each other are a connection.
#pragma once

#include <deque>
#include <map>

#include "explain/seen_psns.hpp"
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
  Event event;
  Position position = 0;
  Position span = 1;
  uint64_t operand = 0;
  FrameNumber first_frame{};
  Nanoseconds first_time = 0;
  uint32_t tries = 1;
  uint32_t silent_tries = 1;  // Those since the latest NAK of it or of an earlier packet.
  Nanoseconds silent_since = 0;
  std::optional<Reason> fault{};  // What is wrong in the packet itself.
  bool span_is_guess = false;     // A Read at an unknown MTU: `span` is the most that it can be.
  bool wants_answer = false;
  bool follows_seen = false;  // It was checked against the packet before it.

  Position end() const { return position + span; }
  // It drew a NAK or came after one, and has not been sent again. A responder may have discarded
  // it, or may keep it until the gap is filled.
  bool is_held_up() const { return silent_tries == 0; }
  wire::Operation operation() const { return wire::info(event.opcode).operation; }
};

// The recent requests of a flow, and how far they are answered.
struct Stream {
  std::deque<Request> requests;       // In PSN order.
  Position cursor = 0;                // What follows the latest packet.
  Position answered = 0;              // All before it is acknowledged.
  Position counted_from = INT64_MIN;  // Requests before it are counted, and forgotten.
  bool resending = false;
  transport::Message message{};
  std::optional<Position> message_next{};  // Where `message` holds.
  std::optional<Event> latest_nak{};
  bool owes_resend = false;  // Nothing has been sent again for that NAK yet.

  Position locate(Psn psn) const { return position_of(psn, cursor); }
  std::deque<Request>::iterator after(Position position);
  bool is_asked_for(Psn psn) const { return owes_resend && latest_nak->psn == psn; }
  // The request that takes this PSN.
  Request* find(Position position);
};

struct Totals {
  uint64_t frames = 0;
  uint64_t sends = 0;  // Messages, each counted once however often it was sent.
  uint64_t writes = 0;
  uint64_t reads = 0;
  uint64_t atomics = 0;
  uint64_t bytes = 0;  // Of payload, Read responses included.
  uint64_t retransmitted = 0;
  uint64_t acks = 0;
  uint64_t naks = 0;
  uint64_t rnr_naks = 0;
  uint64_t cnps = 0;
  uint64_t ecn_marked = 0;
};

struct Flow {
  Ip source{};
  Ip destination{};
  std::optional<Qpn> qpn{};  // At the destination.
  Flow* peer = nullptr;
  size_t index = 0;
  const char* type = "unknown";
  uint32_t mtu = 0;
  Totals totals{};
  FrameNumber first_frame{};
  Nanoseconds first_time = 0;
  Nanoseconds last_time = 0;
  std::map<Reason, uint64_t> findings{};
  Timeline timeline{};

  // From the CM.
  bool by_cm = false;
  std::optional<uint16_t> port{};
  std::optional<Psn> first_psn{};
  const char* state = "";
  std::optional<Nanoseconds> closed{};

  // Its requests.
  std::unique_ptr<Stream> stream{};
  Nanoseconds slowest_answer = 0;
  uint32_t operations_done = 0;  // A bit for each wire::Operation that was acknowledged.

  // Its responses.
  std::optional<Psn> next_response{};  // What follows the latest Read response.
  bool in_response = false;
  SeenPsns responses_seen{};
  std::optional<Psn> response_start{};  // If no packet is missing since this FIRST.
  uint64_t response_bytes = 0;
  uint64_t pairing_attempts = 0;
  uint32_t rnr_run = 0;
  Nanoseconds rnr_run_start = 0;
  Nanoseconds latest_rnr = 0;

  void set_mtu(uint32_t bytes) {
    mtu = bytes;
    if (peer != nullptr) peer->mtu = bytes;
  }
};

}  // namespace uroce::explain
