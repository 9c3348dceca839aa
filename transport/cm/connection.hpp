// What the CM keeps for one connection, or for one SIDR exchange.
#pragma once

#include "transport/cm/message.hpp"
#include "transport/wire/route.hpp"

namespace uroce::cm {

// Timeouts are exponents for ib_timeout(). A peer's values are held within these bounds.
namespace timing {
constexpr uint8_t response = 17;          // 537 ms between tries, and the least for any peer.
constexpr uint8_t longest_response = 20;  // 4.3 s. Also what an MRA asks for.
constexpr uint8_t retries = 15;
constexpr uint8_t ack = 16;
constexpr uint8_t target_ack_delay = 15;
// A program has as long to answer as the most patient peer would wait for it.
constexpr Duration program = ib_timeout(longest_response) * (retries + 1);
constexpr Duration time_wait = ib_timeout(19);
}  // namespace timing

// SIDR uses req_sent, req_received, time_wait and closed.
enum class State : uint8_t {
  req_sent,
  req_received,
  rep_sent,
  rep_received,
  established,
  dreq_sent,
  dreq_received,  // The DREP has gone; time-wait starts once the program has disconnected too.
  time_wait,
  closed,
};

const char* name(State state);

// What the two sides agreed, as this side's QP needs it.
struct Terms {
  Qpn qpn{};
  Qpn peer_qpn{};
  Psn receive_psn{};
  Psn send_psn{};
  uint8_t mtu = 0;                  // A code for mtu_bytes().
  uint8_t responder_resources = 0;  // max_dest_rd_atomic
  uint8_t initiator_depth = 0;      // max_rd_atomic
  uint8_t retry_count = 0;
  uint8_t rnr_retry_count = 0;
  uint8_t ack_timeout = 0;
};

struct Connection {
  Id id{};
  Id remote_id{};
  State state = State::closed;
  bool passive = false;
  bool datagram = false;
  bool released = false;  // Its user has let go: it raises no events, and ends by itself.
  bool extended = false;  // An MRA has lengthened the present wait, which happens only once.
  Owner owner{};
  wire::Path path{};
  Qpn peer_cm_qpn = gsi_qpn;
  uint64_t transaction = 0;
  uint64_t service_id = 0;
  uint64_t peer_guid = 0;
  Terms terms{};

  Type last_type = Type::req;
  Mad last{};  // To send again, on a timeout or for a duplicate.
  uint8_t tries = 0;
  uint8_t retries = timing::retries;
  Duration interval = ib_timeout(timing::response);
  Duration peer_interval = ib_timeout(timing::response);
  Time deadline = never;

  // It ended with a REJ or a SIDR_REP, which the peer may have missed.
  bool has_final_answer() const {
    return state == State::time_wait && (last_type == Type::rej || last_type == Type::sidr_rep);
  }
  bool is_half_open() const { return state == State::req_received || state == State::rep_sent; }
};

}  // namespace uroce::cm
