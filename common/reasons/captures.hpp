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
});

}  // namespace uroce::reasons
