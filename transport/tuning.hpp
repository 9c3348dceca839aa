// The transport's settings that depend on its host. The defaults suit a process on a shared
// machine.
#pragma once

#include "common/ids.hpp"
#include "common/limits.hpp"
#include "transport/wire/crc.hpp"

namespace uroce::transport {

enum class RecoveryMode : uint8_t { selective, go_back_n };
enum class CongestionMode : uint8_t { dcqcn, none };

struct Tuning {
  // A peer that is a process may be off its core for milliseconds, so shorter timeouts are raised.
  Duration least_ack_timeout = ib_timeout(12);

  // The packets that one QP keeps unacknowledged, from 1 to limits::qp_window.
  uint32_t qp_window = limits::qp_window;
  // The same for all of a device's QPs to one peer, from 1 to limits::peer_window.
  uint32_t peer_window = limits::peer_window;
  // Packets unanswered for this long have left the peer's ring, one way or the other, and stop
  // counting against its window. A QP whose peer QP is dead must not hold up the others.
  Duration share_lifetime = std::chrono::milliseconds(50);

  // While a QP moves `bulk_bytes` in every pass, its CQ events wait for up to this long.
  // A delay of 0 turns that moderation off.
  Duration longest_event_delay = std::chrono::microseconds(300);
  uint64_t bulk_bytes = 32768;

  RecoveryMode recovery = RecoveryMode::selective;
  CongestionMode congestion = CongestionMode::dcqcn;
  bool uses_ecn() const { return congestion != CongestionMode::none; }

  // It changes the speed, never the result. On an emulated CPU, wire::table_crc() is the faster.
  wire::CrcWay crc = wire::fastest_crc();

  // Returns itself, or throws std::invalid_argument, which names a field that is out of range.
  const Tuning& checked() const;
};

}  // namespace uroce::transport
