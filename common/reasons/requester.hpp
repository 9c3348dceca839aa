// What a requester refuses, retries or gives up.
#pragma once

#include <array>

#include "common/reason.hpp"

namespace uroce::reasons {

using enum Answer;
using enum Volume;

constexpr auto requester = std::to_array<ReasonInfo>({
    {Reason::response_unexpected, "response_unexpected", drop, recorded,
     "This response has PSN {actual}, and answers no request. {outstanding}",
     "give an ACK the PSN of the last packet that it acknowledges, not the next one."},
    {Reason::response_stale, "response_stale", drop, counted,
     "This response repeats one that was already taken.", ""},
    {Reason::response_invalid, "response_invalid", completion, logged,
     "The response does not fit the request: its {field} is {actual_value}, expected "
     "{expected_value}.",
     "use the same path MTU on both sides. Answer each Read request with ONLY, or with FIRST, any "
     "MIDDLEs and LAST; an atomic with ATOMIC_ACK; and the rest, or any refusal, with "
     "ACKNOWLEDGE."},
    {Reason::retransmitted, "retransmitted", retry, recorded,
     "Sending began again at this PSN, after {field}.", ""},
    {Reason::retry_exceeded, "retry_exceeded", completion, logged,
     "This packet was sent {actual} times, not counting probes, with a timeout of {timeout} ms, "
     "to QP {detail:#x}. What came back: {answers}.",
     "check that the peer's QP exists and is in RTR, that its number, PSN and address are right, "
     "and run `uroce why` on the peer. On a slow or long link, raise the timeout, or "
     "stretch all timers with --time-scale."},
    {Reason::rnr_retry_exceeded, "rnr_retry_exceeded", completion, logged,
     "This packet was sent {actual} times, and each time the peer had no receive posted.",
     "post receives on the peer first, or raise rnr_retry (7 is endless)."},
    {Reason::remote_nak, "remote_nak", completion, logged,
     "The peer refused this request with NAK {actual:#04x} ({field}).",
     "run `uroce why` on the peer, which knows the cause."},
    {Reason::lkey_invalid, "lkey_invalid", completion, logged,
     "An SGE with lkey {actual:#x} cannot be used: {field}.",
     "give each SGE the lkey of a region that covers it; Reads and atomics need local write "
     "access."},
    {Reason::work_request_invalid, "work_request_invalid", completion, logged,
     "This QP cannot take the work request, because the {field} is {actual}.",
     "check the request against the QP's type and attributes. Reads and atomics need a "
     "max_rd_atomic of 1 or more; with rdma_cm, that is initiator_depth."},
    {Reason::datagram_too_long, "datagram_too_long", completion, logged,
     "The UD message has {actual} bytes, and the port's MTU is {expected}.",
     "keep UD messages within one MTU."},
    {Reason::bind_refused, "bind_refused", completion, logged,
     "The window {actual:#x} cannot be bound: {field}.", "see ibv_bind_mw(3)."},
    {Reason::cq_overflow, "cq_overflow", event, logged,
     "A completion queue of {expected} entries overflowed, so its QPs fail.",
     "make the CQ as large as all the queues that feed it, or poll it sooner."},
});

}  // namespace uroce::reasons
