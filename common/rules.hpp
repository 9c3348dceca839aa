// What the two ends of an RC connection must do, each rule stated once. `conform` has cases that
// exercise a responder's, and `explain` holds a capture to those that frames can show.
#pragma once

#include <cstdint>
#include <span>

namespace uroce {

enum class Rule : uint8_t {
  // The responder.
  reachable,
  answer_frame,
  answer_icrc,
  answer_qpn,
  acknowledged,
  psn_advances,
  psn_wraps,
  in_order,
  write_lands,
  send_accepted,
  read_answered,
  read_contents,
  empty_needs_no_key,
  atomic_answered,
  fetch_add_adds,
  compare_swap_swaps,
  duplicate_acknowledged,
  read_repeated,
  read_resumed,
  read_resumed_opcode,
  atomic_once,
  gap_nak,
  gap_one_nak,
  rnr_nak,
  depth_served,
  depth_exceeded,
  msn_counts,
  key_checked,
  bounds_checked,
  atomic_aligned,
  error_halts,
  receive_fits,
  opcode_order,
  opcode_known,
  packet_length,
  dma_length,
  pad_count,
  icrc_checked,
  icrc_masks,
  header_freedom,
  foreign_dropped,
  cnp_no_request,
  // The requester.
  resend_same,
  rnr_waited,
  nak_obeyed,
};

struct RuleInfo {
  Rule rule;
  const char* id;  // Stable: reports name it.
  const char* sentence;
  // What it was checked against. The files are those of Linux's drivers/infiniband/sw/rxe.
  const char* source;
};

const RuleInfo& describe(Rule rule);
std::span<const RuleInfo> responder_rules();

}  // namespace uroce
