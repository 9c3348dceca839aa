// Turns a work request into the headers of its packets.
#pragma once

#include "transport/requester/send_queue.hpp"

namespace uroce::transport {

struct Piece {
  wire::Headers headers;  // All but the PSN.
  uint32_t offset = 0;    // The payload's place in the message.
  uint32_t payload_bytes = 0;
  uint32_t packets = 1;  // The PSNs it takes: for a Read, one for each response.
};

// The request that starts at packet `at` of `work`. A Read asks for no response from `end` on.
Piece piece_of(const Work& work, Sequence at, const qp::QueuePair& qp, Sequence end = no_packet);

}  // namespace uroce::transport
