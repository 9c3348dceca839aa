// What goes wrong with a connection.
#pragma once

#include <array>

#include "common/reason.hpp"

namespace uroce::reasons {

using enum Answer;
using enum Volume;

constexpr auto connections = std::to_array<ReasonInfo>({
    {Reason::cm_malformed, "cm_malformed", drop, logged,
     "The management datagram's {field} is {actual:#x}, expected {expected:#x}.",
     "send CM messages as 256-byte MADs of class 7, version 2, method 3."},
    {Reason::cm_unknown_connection, "cm_unknown_connection", drop, recorded,
     "The CM {field} is for communication id {actual:#x}, which is unknown or past that step.", ""},
    {Reason::cm_no_listener, "cm_no_listener", reject, recorded,
     "Nothing listens on port {actual}, so the {field} was refused (invalid service ID).",
     "start the server first, or add a [[listen]] with this port."},
    {Reason::cm_refused, "cm_refused", reject, logged,
     "The connection on port {detail} got REJ {actual}: {field}.", ""},
    {Reason::cm_rejected, "cm_rejected", event, recorded,
     "The peer refused the connection on port {detail}, with reason {actual} ({field}).",
     "for REJ 8, start the server first; for 28, its program said no or its backlog was full; for "
     "26, use one MTU on both hosts."},
    {Reason::cm_timeout, "cm_timeout", event, logged,
     "The CM {field} was sent {actual} times, {expected} ms apart, and nothing came back.",
     "check that the peer has a RoCEv2 device on this address, and that UDP port 4791 is open both "
     "ways."},
    {Reason::cm_unsupported, "cm_unsupported", drop, recorded,
     "The CM attribute {actual:#x} is not one that this device takes.",
     "send only REQ, MRA, REJ, REP, RTU, DREQ, DREP and SIDR; there are no alternate paths."},
    {Reason::cm_wrong_peer, "cm_wrong_peer", drop, logged,
     "The CM {field} is for communication id {actual:#x}, whose peer is {address}.",
     "send all messages of a connection from one address."},
    {Reason::cm_unanswered, "cm_unanswered", reject, logged,
     "The program left the peer's {field} on port {detail} unanswered for {expected} ms.",
     "read the rdma_cm event channel, and accept or reject each request."},
    {Reason::cm_time_wait_full, "cm_time_wait_full", accepted, recorded,
     "{expected} connections are in time-wait, so one of them left it early.", ""},
    {Reason::cm_above_limit, "cm_above_limit", error_code, recorded,
     "{field} is {actual}, and the limit is {expected}.", "ask for {expected} or less."},
    {Reason::cm_wrong_state, "cm_wrong_state", error_code, recorded, "{field}.",
     "see rdma_cm(7) for the order of the calls."},
    {Reason::cm_bind_refused, "cm_bind_refused", error_code, recorded,
     "Port {actual} of {address} cannot be bound: {field}.",
     "`uroce status` lists the device's addresses and its listeners."},
    {Reason::cm_idle_reclaimed, "cm_idle_reclaimed", event, logged,
     "The listener on port {detail} was full, so it ended its longest idle connection, which had "
     "been silent for {actual} ms.",
     "raise the listener's max_connections, or have peers disconnect when they are done."},
    {Reason::cm_request_held, "cm_request_held", accepted, counted,
     "The {field} for port {actual} was held for up to relisten_grace, as a program has closed its "
     "listener there and may listen again.",
     ""},
});

}  // namespace uroce::reasons
