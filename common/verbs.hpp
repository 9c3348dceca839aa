// The verbs vocabulary. Every value is the one that libibverbs uses, so none is translated.
#pragma once

#include <array>
#include <cstdint>

namespace uroce {

using Access = uint32_t;

namespace rights {
constexpr Access local_write = 1;
constexpr Access remote_write = 2;
constexpr Access remote_read = 4;
constexpr Access remote_atomic = 8;
constexpr Access bind = 16;
constexpr Access zero_based = 32;
constexpr Access on_demand = 64;
constexpr Access flush_global = 256;
constexpr Access flush_persistent = 512;
constexpr Access flush = flush_global | flush_persistent;
constexpr Access remote = remote_write | remote_read | remote_atomic | flush;

// Those that a config can give.
inline constexpr std::array configurable{remote_write, remote_read, remote_atomic, flush};

// The config's word for one right.
constexpr const char* name(Access right) {
  switch (right) {
    case local_write: return "local write";
    case remote_write: return "write";
    case remote_read: return "read";
    case remote_atomic: return "atomic";
    case flush_global:
    case flush_persistent:
    case flush: return "flush";
    default: return "bind";
  }
}
}  // namespace rights

enum class QpType : uint8_t { rc = 2, uc = 3, ud = 4, xrc_send = 9, xrc_receive = 10 };
enum class QpState : uint8_t { reset, init, rtr, rts, sqd, sqe, error };

constexpr bool is_xrc(QpType type) {
  return type == QpType::xrc_send || type == QpType::xrc_receive;
}
constexpr bool is_reliable(QpType type) { return type == QpType::rc || is_xrc(type); }

constexpr const char* name(QpType type) {
  switch (type) {
    case QpType::rc: return "RC";
    case QpType::uc: return "UC";
    case QpType::xrc_send: return "XRC_SEND";
    case QpType::xrc_receive: return "XRC_RECV";
    default: return "UD";
  }
}

constexpr const char* name(QpState state) {
  constexpr const char* names[] = {"RESET", "INIT", "RTR", "RTS", "SQD", "SQE", "ERR"};
  return state <= QpState::error ? names[static_cast<int>(state)] : "unknown";
}

enum class WrOpcode : uint32_t {
  write = 0,
  write_immediate = 1,
  send = 2,
  send_immediate = 3,
  read = 4,
  compare_swap = 5,
  fetch_add = 6,
  local_invalidate = 7,
  bind_window = 8,
  send_invalidate = 9,
  flush = 14,
  atomic_write = 15,
};

namespace send_flag {
constexpr uint32_t fence = 1;
constexpr uint32_t signaled = 2;
constexpr uint32_t solicited = 4;
constexpr uint32_t inlined = 8;
// The rxe provider knows no XRC, so the shim puts the remote SRQ's number above the flags.
constexpr unsigned srq_shift = 8;
}  // namespace send_flag

enum class WcStatus : uint32_t {
  success = 0,
  local_length = 1,
  local_qp_operation = 2,
  local_protection = 4,
  flushed = 5,
  window_bind = 6,
  bad_response = 7,
  local_access = 8,
  remote_invalid_request = 9,
  remote_access = 10,
  remote_operation = 11,
  retry_exceeded = 12,
  rnr_retry_exceeded = 13,
};

constexpr const char* name(WcStatus status) {
  switch (status) {
    case WcStatus::success: return "success";
    case WcStatus::local_length: return "local_length_error";
    case WcStatus::local_qp_operation: return "local_qp_operation_error";
    case WcStatus::local_protection: return "local_protection_error";
    case WcStatus::flushed: return "flushed";
    case WcStatus::window_bind: return "window_bind_error";
    case WcStatus::bad_response: return "bad_response";
    case WcStatus::local_access: return "local_access_error";
    case WcStatus::remote_invalid_request: return "remote_invalid_request";
    case WcStatus::remote_access: return "remote_access_error";
    case WcStatus::remote_operation: return "remote_operation_error";
    case WcStatus::retry_exceeded: return "retry_exceeded";
    case WcStatus::rnr_retry_exceeded: return "rnr_retry_exceeded";
  }
  return "unknown";
}

enum class WcOpcode : uint32_t {
  send = 0,
  write = 1,
  read = 2,
  compare_swap = 3,
  fetch_add = 4,
  bind_window = 5,
  local_invalidate = 6,
  flush = 8,
  atomic_write = 9,
  receive = 128,
  receive_write_immediate = 129,
};

namespace wc_flag {
constexpr uint32_t grh = 1;
constexpr uint32_t immediate = 2;
constexpr uint32_t invalidated = 8;
}  // namespace wc_flag

enum class AsyncEvent : uint32_t {
  cq_error = 0,
  qp_fatal = 1,
  qp_request_error = 2,
  qp_access_error = 3,
  communication_established = 4,
  sq_drained = 5,
  device_fatal = 8,
  port_active = 9,
  port_error = 10,
  srq_limit_reached = 15,
  last_wqe_reached = 16,
  gid_change = 18,
};

// Verbs and the CM write an MTU as a code: 1 is 256 bytes, 5 is 4096.
constexpr uint32_t mtu_bytes(unsigned code) { return 128U << code; }
constexpr uint8_t mtu_code(uint32_t bytes) {
  return static_cast<uint8_t>(__builtin_ctz(bytes) - 7);
}

}  // namespace uroce
