// Why a verb is refused.
#pragma once

#include <array>

#include "common/reason.hpp"

namespace uroce::reasons {

using enum Answer;
using enum Volume;

constexpr auto verbs = std::to_array<ReasonInfo>({
    {Reason::verb_invalid, "verb_invalid", error_code, recorded,
     "{field} is {actual}, which is not valid here.", ""},
    {Reason::verb_above_limit, "verb_above_limit", error_code, recorded,
     "{field} is {actual}, and the limit is {expected}.",
     "ask for {expected} or less; `ibv_devinfo -v` lists the limits."},
    {Reason::verb_unsupported, "verb_unsupported", error_code, recorded,
     "{field} {actual:#x} is not supported by this device.", ""},
    {Reason::verb_unknown_handle, "verb_unknown_handle", error_code, recorded,
     "{field} is {actual}, which names no object of this context.",
     "use only live objects, from the context that made them."},
    {Reason::verb_busy, "verb_busy", error_code, recorded,
     "{field} is still used by {actual} other objects.", "destroy or detach those first."},
    {Reason::verb_bad_memory, "verb_bad_memory", error_code, recorded,
     "The {detail} bytes at {actual:#x} cannot be registered: they are not all {field}.",
     "register only mapped memory, and ask for write access only to writable memory."},
    {Reason::quota_reached, "quota_reached", error_code, logged,
     "The limit of {expected} {field} is reached.", "free some, then try again."},
    {Reason::qp_transition_invalid, "qp_transition_invalid", error_code, recorded,
     "ibv_modify_qp: a QP cannot go from {expected_state} to {actual_state}.",
     "go through RESET, INIT, RTR and RTS in that order."},
    {Reason::qp_attribute_missing, "qp_attribute_missing", error_code, recorded,
     "ibv_modify_qp: the step from {expected_state} to {actual_state} needs {field} in attr_mask.",
     "add it; ibv_modify_qp(3) lists each step's attributes."},
    {Reason::qp_attribute_unexpected, "qp_attribute_unexpected", error_code, recorded,
     "ibv_modify_qp: the step from {expected_state} to {actual_state} does not take {field}.",
     "leave it out of attr_mask."},
    {Reason::post_before_rts, "post_before_rts", error_code, recorded,
     "ibv_post_send: the QP is in state {actual_state}, so the work request was discarded.",
     "move the QP to RTS first."},
    {Reason::grh_required, "grh_required", error_code, recorded,
     "ah_attr.is_global is 0, but RoCE addresses a peer by its GID.",
     "set is_global and grh.dgid. With the ibv_*_pingpong programs, pass -g 1 (or -g 0)."},
    {Reason::path_mtu_above_link, "path_mtu_above_link", error_code, recorded,
     "ibv_modify_qp: path_mtu is {actual}, but the link carries an RDMA MTU of {expected}.",
     "use the port's active_mtu, or raise the link's MTU on both hosts."},
    {Reason::no_route, "no_route", error_code, logged,
     "There is no route to {address} from this port.",
     "use a peer on the port's subnet or add a gateway, with source and destination of one IP "
     "version. A loopback device reaches only its own host."},
    {Reason::neighbour_unreachable, "neighbour_unreachable", error_code, logged,
     "No ARP/ND answer from {address}.",
     "check the address, the VLAN and the link, or give its MAC in a [[neighbour]]."},
    {Reason::group_not_joined, "group_not_joined", error_code, logged,
     "The kernel would not join one more multicast group for the --udp port.",
     "leave some, raise net.ipv4.igmp_max_memberships and net.core.optmem_max, or use --iface."},
    {Reason::events_lost, "events_lost", drop, logged,
     "An event was lost, as the program has left its channel full of unread ones.",
     "read and acknowledge events as they come."},
    {Reason::late_arming_event, "late_arming_event", accepted, counted,
     "A CQ was armed while it held completions, and got an event for them by the setting "
     "`late_arming`.",
     "none is needed for UCX. Other programs should poll once more after they arm a CQ."},
    {Reason::link_bypassed, "link_bypassed", accepted, recorded,
     "{address} is an address of this same device, so frames for it loop back and cross no link. "
     "No rate or delay of a link or a port applies to them.",
     "give each end a device of its own, such as with `-d rxe1` or `uroce run --only rxe1`."},
    {Reason::open_refused, "open_refused", error_code, logged,
     "A program of user {actual} could not open the device: {field}.", ""},
    {Reason::provider_unknown, "provider_unknown", accepted, logged,
     "The shim does not know how this libibverbs keeps its {field}, so it leaves the rxe provider "
     "as it is, with its bugs.",
     "use a libibverbs that the manual lists."},
    {Reason::client_ended, "client_ended", event, logged,
     "The daemon failed while it served this program's {field}, and has closed its connection.",
     "the daemon's log has the cause. The program can open the device again."},
});

}  // namespace uroce::reasons
