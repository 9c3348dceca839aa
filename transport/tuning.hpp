// The transport's settings that depend on its host. The defaults suit a process on a shared
// machine.
#pragma once

#include <string>
#include <vector>

#include "common/ids.hpp"
#include "common/limits.hpp"
#include "transport/time_scale.hpp"
#include "transport/wire/crc.hpp"

namespace uroce::transport {

enum class RecoveryMode : uint8_t { selective, go_back_n };
inline std::vector<std::string> recovery_names() { return {"selective", "go-back-n"}; }
enum class CongestionMode : uint8_t { dcqcn, none };
inline std::vector<std::string> congestion_names() { return {"dcqcn", "none"}; }

// When and how fast a QP's window grows past `qp_window`. A peer that is slow to be scheduled looks
// like a long link too, and its ring is small, so the default is wary.
struct LongLink {
  Duration round_trip = std::chrono::milliseconds(1);  // No answer has come sooner than this,
  uint32_t samples = 8;                                // of at least so many.
  uint32_t gain = 1;  // The window gains this many times what the link is seen to hold.
};

struct Tuning {
  // A peer that is a process may be off its core for milliseconds, so shorter timeouts are raised.
  Duration least_ack_timeout = ib_timeout(12);

  // The packets that one QP keeps unacknowledged, from 1 to limits::window_scale times this.
  uint32_t qp_window = limits::qp_window;
  // The same for all of a device's QPs to one peer.
  uint32_t peer_window = limits::peer_window;
  // Packets unanswered for this long have left the peer's ring, one way or the other, and stop
  // counting against its window. A QP whose peer QP is dead must not hold up the others.
  Duration share_lifetime = std::chrono::milliseconds(50);

  // While a QP moves `bulk_bytes` in every pass, its CQ events wait for up to this long.
  // A delay of 0 turns that moderation off.
  Duration longest_event_delay = std::chrono::microseconds(300);
  uint64_t bulk_bytes = 32768;

  RecoveryMode recovery = RecoveryMode::selective;
  // For this long after a loss, two round trips of silence draw a probe, but no shorter wait.
  Duration loss_memory = std::chrono::seconds(2);
  Duration least_probe_wait = std::chrono::microseconds(50);

  CongestionMode congestion = CongestionMode::dcqcn;
  LongLink long_link{};

  // It changes the speed, never the result. On an emulated CPU, wire::table_crc() is the faster.
  wire::CrcWay crc = wire::fastest_crc();

  // The durations above are in the device's time, but for `longest_event_delay`. A Nic converts its
  // host's time, and an Engine is given the device's.
  TimeScale time_scale{};

  bool is_selective() const { return recovery == RecoveryMode::selective; }
  bool controls_congestion() const { return congestion != CongestionMode::none; }

  // Returns itself, or throws std::invalid_argument, which names a field that is out of range.
  const Tuning& checked() const;
};

}  // namespace uroce::transport
