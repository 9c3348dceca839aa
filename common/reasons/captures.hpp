// Findings that only a capture has.
#pragma once

#include <array>

#include "common/reason.hpp"

namespace uroce::reasons {

using enum Answer;
using enum Volume;

constexpr auto captures = std::to_array<ReasonInfo>({
    {Reason::psn_gap, "psn_gap", drop, counted,
     "PSN {actual} came in place of {expected}: a gap of {detail} in the {field}.", ""},
    {Reason::psn_late, "psn_late", accepted, counted,
     "PSN {actual} first appears after PSN {expected}. It was reordered, or it was lost before the "
     "point of capture and sent again.",
     ""},
    {Reason::psn_jump, "psn_jump", drop, counted,
     "PSN {actual} came in place of {expected}, too far off for a loss. Either the PSN is wrong, "
     "or a new connection has this QP number.",
     "start at the PSN that the responder was given as rq_psn, and count up from it."},
    {Reason::psn_reused, "psn_reused", replayed, counted,
     "PSN {actual} was already used for a different request. A responder that has executed that "
     "one takes this for a duplicate, and does not execute it.",
     "give each packet the next PSN."},
    {Reason::sequence_nak, "sequence_nak", nak_sequence, counted,
     "The responder sent NAK 0x60 (PSN sequence error): it expects PSN {expected}.", ""},
    {Reason::request_unanswered, "request_unanswered", drop, counted,
     "This {field} was never answered in the {expected} ms that the capture goes on. Times sent: "
     "{actual}.",
     "check the peer's address, QP number and state, and that UDP port 4791 is open both ways."},
    {Reason::rnr_storm, "rnr_storm", rnr, counted,
     "An RNR storm: {actual} RNR NAKs within {expected} ms. The responder keeps running out of "
     "receives.",
     "post more receives ahead of the sender, or have the sender wait for credit."},
    {Reason::cnp_seen, "cnp_seen", accepted, counted,
     "A congestion notification (CNP) tells QP {actual:#x} to slow down: its packets arrived "
     "marked ECN CE.",
     "look for the congested switch port on the way from this QP to its peer."},
    {Reason::cm_resent, "cm_resent", retry, counted,
     "The CM {field} was sent again, so its sender had no answer in time.", ""},
    {Reason::ack_psn_wrong, "ack_psn_wrong", drop, counted,
     "The ACK's PSN is off by one: it is {actual}, which has not been sent, where {expected} was "
     "due.",
     "give an ACK the PSN of the last packet that it acknowledges, not the next one."},
    {Reason::ack_past_gap, "ack_past_gap", drop, counted,
     "This answer acknowledges past a gap: PSN {expected} never came, and the MSN, {actual}, shows "
     "that the responder did not execute it.",
     "execute nothing past the expected PSN, and send NAK 0x60 with that PSN."},
    {Reason::response_qpn_wrong, "response_qpn_wrong", drop, counted,
     "This response goes to QP {actual:#x}, {field}. The requester's QP is {expected:#x}.",
     "put the requester's QPN in the BTH of each response."},
    {Reason::response_pkey_wrong, "response_pkey_wrong", drop, counted,
     "This response has P_Key {actual:#06x}, and its request has {expected:#06x}, so the requester "
     "drops it.",
     "answer with the P_Key of the QP's partition."},
    {Reason::response_kind_wrong, "response_kind_wrong", drop, counted,
     "This response is of the wrong kind: its {field} is {actual_value}, where its request needs "
     "{expected_value}.",
     "answer a Read with Read responses, an atomic with ATOMIC_ACK, and a Write or Send with "
     "ACKNOWLEDGE."},
    {Reason::response_order_wrong, "response_order_wrong", drop, counted,
     "Read response {detail} of {length} has the {field} {actual_value}, where {expected_value} is "
     "due.",
     "answer a Read with ONLY, or with FIRST, any MIDDLEs and LAST, each with the next PSN."},
    {Reason::msn_wrong, "msn_wrong", accepted, counted,
     "The MSN is {actual}, where the messages that are complete make it {field}{expected}.",
     "add one to the MSN for each message that is completed, and none for a duplicate."},
    {Reason::atomic_executed_twice, "atomic_executed_twice", accepted, counted,
     "A duplicate atomic was executed again: it returns {actual:#x}, and first returned "
     "{expected:#x}.",
     "save each atomic's result, and answer its duplicates from that."},
    {Reason::invalid_executed, "invalid_executed", accepted, counted,
     "The responder acknowledges PSN {actual}, a request that it must not execute: {field}.", ""},
    {Reason::executed_after_error, "executed_after_error", accepted, counted,
     "The responder executes PSN {actual}, although it has refused PSN {expected} with NAK "
     "{detail:#04x}.",
     "put the QP in the error state with that NAK."},
    {Reason::nak_unfounded, "nak_unfounded", drop, counted,
     "Nothing calls for this NAK {actual:#04x}: {field}.", ""},
    {Reason::nak_psn_wrong, "nak_psn_wrong", drop, counted,
     "This NAK asks for PSN {actual}, which {field}. The responder should expect PSN {expected}.",
     ""},
    {Reason::nak_repeated, "nak_repeated", drop, counted,
     "The gap at PSN {expected} drew {actual} NAKs, one for each packet after it.",
     "send one NAK, and no other until the expected PSN has come."},
    {Reason::resend_differs, "resend_differs", replayed, counted,
     "PSN {actual} is sent again with another {field}. Which of the two takes effect depends on "
     "what was lost.",
     "leave a request and its buffer unchanged until it has completed."},
    {Reason::rnr_wait_short, "rnr_wait_short", retry, counted,
     "The requester ignores the RNR timer: it sends again after {actual} us, where the RNR NAK "
     "asks for {expected} us.",
     "wait for the time that the NAK's syndrome encodes."},
    {Reason::nak_ignored, "nak_ignored", drop, counted,
     "The requester ignores the NAK for PSN {expected}: it goes on with {actual} new messages, and "
     "never sends that PSN again.",
     "on NAK 0x60, send again from the PSN that it names."},
    {Reason::pfc_pause, "pfc_pause", accepted, counted,
     "This port pauses its neighbour with {field}. Pause frames: {actual}, in {expected} us.",
     "look for what is slow behind that port: a receiver, or a congested link."},
    {Reason::pfc_storm, "pfc_storm", accepted, counted,
     "A pause storm: {actual} frames of {field} within {expected} us, and none that lets the "
     "neighbour resume.",
     "look for a stalled receiver behind that port, and turn on the switch's PFC watchdog."},
});

}  // namespace uroce::reasons
