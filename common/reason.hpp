// The reason table: every way in which the device refuses, drops or tolerates something.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace uroce {

enum class Reason : uint8_t {
  // Frames.
  not_roce,
  wrong_udp_port,
  roce_v1,
  frame_truncated,
  ip_header_invalid,
  ip_fragment,
  udp_length_mismatch,
  wrong_mac,
  wrong_ip,
  icrc_zero,
  icrc_byte_swapped,
  icrc_unmasked,
  icrc_without_padding,
  icrc_without_prefix,
  icrc_not_inverted,
  icrc_bit_order,
  icrc_outside_lengths,
  icrc_mismatch,
  icrc_tolerated,
  icrc_ignored,
  header_version,
  pkey_mismatch,
  exceeds_link_mtu,
  link_dropped,
  link_down,
  rx_overflow,
  queue_full,
  switch_buffer_full,
  link_refused,
  send_failed,
  peer_unreachable,
  exceeds_path_mtu,
  device_down,
  // Finding the QP.
  unknown_qpn,
  transport_mismatch,
  wrong_peer,
  qp_not_ready,
  qp_in_error,
  qkey_mismatch,
  no_multicast_member,
  cnp_received,
  // The responder.
  psn_ahead,
  packet_kept,
  keeping_full,
  psn_duplicate,
  psn_already_used,
  psn_far_ahead,
  psn_far_behind,
  psn_before_first,
  psn_resynced,
  packets_missing,
  message_lost,
  opcode_unsupported,
  opcode_sequence,
  qp_access_denied,
  rd_atomic_depth_zero,
  rd_atomic_depth_exceeded,
  mtu_mismatch,
  length_mismatch,
  padding_invalid,
  message_too_long,
  atomic_misaligned,
  rkey_unknown,
  rkey_invalidated,
  pd_mismatch,
  mr_access_denied,
  out_of_bounds,
  invalidate_refused,
  receiver_not_ready,
  receive_too_small,
  receive_invalid,
  memory_fault,
  memory_released,
  flush_invalid,
  flush_failed,
  page_faulted,
  page_unmapped,
  memory_slow,
  holding_full,
  xrc_srq_unknown,
  // The requester.
  response_unexpected,
  response_stale,
  response_invalid,
  retransmitted,
  retry_exceeded,
  rnr_retry_exceeded,
  remote_nak,
  lkey_invalid,
  work_request_invalid,
  datagram_too_long,
  bind_refused,
  cq_overflow,
  // Verbs.
  verb_invalid,
  verb_above_limit,
  verb_unsupported,
  verb_unknown_handle,
  verb_busy,
  verb_bad_memory,
  quota_reached,
  qp_transition_invalid,
  qp_attribute_missing,
  qp_attribute_unexpected,
  post_before_rts,
  grh_required,
  path_mtu_above_link,
  no_route,
  neighbour_unreachable,
  group_not_joined,
  events_lost,
  late_arming_event,
  link_bypassed,
  open_refused,
  provider_unknown,
  client_ended,
  // Connections.
  cm_malformed,
  cm_unknown_connection,
  cm_no_listener,
  cm_refused,
  cm_rejected,
  cm_timeout,
  cm_unsupported,
  cm_wrong_peer,
  cm_unanswered,
  cm_time_wait_full,
  cm_above_limit,
  cm_wrong_state,
  cm_bind_refused,
  cm_idle_reclaimed,
  cm_request_held,
  // Findings in a capture.
  psn_gap,
  psn_late,
  psn_jump,
  psn_reused,
  sequence_nak,
  request_unanswered,
  rnr_storm,
  cnp_seen,
  cm_resent,
  ack_psn_wrong,
  ack_past_gap,
  response_qpn_wrong,
  response_pkey_wrong,
  response_kind_wrong,
  response_order_wrong,
  msn_wrong,
  atomic_executed_twice,
  invalid_executed,
  executed_after_error,
  nak_unfounded,
  nak_psn_wrong,
  nak_repeated,
  resend_differs,
  rnr_wait_short,
  nak_ignored,
  pfc_pause,
  pfc_storm,
  // Scripted faults.
  fault_rnr,
  fault_nak_sequence,
  fault_nak_invalid,
  fault_nak_access,
  fault_nak_operational,
  fault_injected,
};

constexpr size_t reason_count = static_cast<size_t>(Reason::fault_injected) + 1;

// What the other side, or the program, is told. UC and UD drop where RC sends a NAK.
enum class Answer : uint8_t {
  drop,
  nak_sequence,
  nak_invalid,
  nak_access,
  nak_operational,
  rnr,
  replayed,
  accepted,
  retry,
  completion,
  event,
  error_code,
  reject,
  fault,
};

// Every reason is counted. Most are also recorded for `uroce why`, and some of those logged.
enum class Volume : uint8_t { counted, recorded, logged };

struct ReasonInfo {
  Reason reason;
  const char* id;  // Stable: programs match on it.
  Answer answer;
  Volume volume;
  const char* message;  // A format over a Refusal's values.
  const char* fix;
};

const ReasonInfo& describe(Reason reason);
std::span<const ReasonInfo> all_reasons();
const char* name(Answer answer);

}  // namespace uroce
