#include "common/reason.hpp"

#include <array>

namespace uroce {
namespace {

using enum Answer;
using enum Volume;

constexpr std::array<ReasonInfo, reason_count> table{{
    // Frames.
    {Reason::not_roce, "not_roce", drop, counted,
     "The frame is not RoCEv2, ARP, neighbour discovery or a ping.", ""},
    {Reason::wrong_udp_port, "wrong_udp_port", drop, recorded,
     "The UDP destination port is {actual}; RoCEv2 uses {expected}.",
     "send to UDP port {expected}."},
    {Reason::roce_v1, "roce_v1", drop, logged,
     "This is a RoCE v1 frame (EtherType 0x8915); uroce speaks RoCEv2 only.",
     "send it over UDP port 4791. With verbs, choose a GID of type RoCE v2."},
    {Reason::frame_truncated, "frame_truncated", drop, logged,
     "The {field} needs {expected} bytes, and only {actual} are there.",
     "check the IP and UDP lengths, and that the opcode's headers and the 4-byte ICRC are all "
     "present."},
    {Reason::ip_header_invalid, "ip_header_invalid", drop, logged,
     "The IP header's {field} is {actual:#x}, expected {expected:#x}.",
     "send a plain IPv4 or IPv6 header with no options, and a correct IPv4 checksum."},
    {Reason::ip_fragment, "ip_fragment", drop, logged,
     "This is an IP fragment; RoCEv2 packets are never fragmented.",
     "set Don't Fragment, and split the message into packets that fit the link's MTU."},
    {Reason::udp_length_mismatch, "udp_length_mismatch", drop, logged,
     "The UDP length is {actual}, but the IP header leaves {expected} bytes for it.",
     "count the UDP header, the BTH, the payload, its padding and the ICRC in both lengths."},
    {Reason::wrong_mac, "wrong_mac", drop, recorded,
     "The frame is for MAC {actual_mac}; this port has {expected_mac}.",
     "send to {expected_mac}, or set [port] mac."},
    {Reason::wrong_ip, "wrong_ip", drop, recorded,
     "The packet is for {address}, which is not an address of this device.",
     "send to one of {addresses}, or add it with --ip or [port] ip."},
    {Reason::icrc_zero, "icrc_zero", drop, logged, "ICRC is 0, expected {expected:#010x}.",
     "if the sender cannot compute an ICRC, set [port] icrc = \"ignore\" (or \"warn\")."},
    {Reason::icrc_byte_swapped, "icrc_byte_swapped", drop, logged,
     "ICRC is {actual:#010x}, expected {expected:#010x}: its bytes are swapped.",
     "send the CRC-32 least significant byte first."},
    {Reason::icrc_unmasked, "icrc_unmasked", drop, logged,
     "ICRC is {actual:#010x}, expected {expected:#010x}: it was computed with these fields not "
     "masked: {field}.",
     "count TOS, TTL, flow label, both checksums and the BTH's fifth byte as all ones."},
    {Reason::icrc_without_padding, "icrc_without_padding", drop, logged,
     "ICRC is {actual:#010x}, expected {expected:#010x}: it leaves out the {detail} bytes of "
     "padding.",
     "compute the CRC-32 over the payload and its padding."},
    {Reason::icrc_without_prefix, "icrc_without_prefix", drop, logged,
     "ICRC is {actual:#010x}, expected {expected:#010x}: it leaves out the eight 0xff bytes that "
     "come before the IP header.",
     "start the CRC-32 with eight 0xff bytes."},
    {Reason::icrc_not_inverted, "icrc_not_inverted", drop, logged,
     "ICRC is {actual:#010x}, expected {expected:#010x}: it lacks the final inversion.",
     "invert all 32 bits of the CRC's register before sending it."},
    {Reason::icrc_bit_order, "icrc_bit_order", drop, logged,
     "ICRC is {actual:#010x}, expected {expected:#010x}: it has the other bit order, as {field}.",
     "use the CRC-32 of Ethernet and zlib, which takes and gives each byte lowest bit first."},
    {Reason::icrc_outside_lengths, "icrc_outside_lengths", drop, logged,
     "The ICRC is outside the lengths: {field}.",
     "count the ICRC's 4 bytes in the IP and UDP lengths, and then compute it."},
    {Reason::icrc_mismatch, "icrc_mismatch", drop, logged,
     "ICRC is {actual:#010x}, expected {expected:#010x}.",
     "send the CRC-32 least significant byte first, over the masked headers, payload and padding; "
     "or set [port] icrc = \"ignore\" (or \"warn\"). A --udp port also needs IPv4's DF flag."},
    {Reason::icrc_tolerated, "icrc_tolerated", accepted, logged,
     "ICRC is {actual:#010x}, expected {expected:#010x}. The packet was taken, as [port] icrc is "
     "\"warn\". {slip}",
     "a real NIC would drop it: correct the sender."},
    {Reason::icrc_ignored, "icrc_ignored", accepted, counted,
     "The ICRC was not checked, as [port] icrc is \"ignore\".", ""},
    {Reason::header_version, "header_version", drop, logged,
     "The BTH's transport version is {actual}, expected 0.",
     "clear the low four bits of the BTH's second byte."},
    {Reason::pkey_mismatch, "pkey_mismatch", drop, logged,
     "The P_Key is {actual:#06x}, and this port has {expected:#06x}: {field}.",
     "send P_Key {detail:#06x}, or set [port] pkey = {actual_as_full_member:#06x}."},
    {Reason::exceeds_link_mtu, "exceeds_link_mtu", drop, logged,
     "The {field} packet has {actual} bytes, and the link's MTU is {expected}.",
     "lower the QP's mtu, or raise the link's MTU on both hosts."},
    {Reason::link_dropped, "link_dropped", drop, logged,
     "The kernel dropped {actual} frames before they reached uroce. Frames longer than the link's "
     "MTU of {expected} end this way.",
     "keep payloads within the RDMA MTU of {detail}, or raise the link's MTU on both hosts."},
    {Reason::link_down, "link_down", drop, logged, "The link is down, so the frame was not sent.",
     "bring the interface or its peer up."},
    {Reason::rx_overflow, "rx_overflow", drop, logged,
     "The port's receive ring was full, and {actual} frames were lost.",
     "send more slowly, or give uroce a core of its own with --poll busy. For a --udp port, raise "
     "net.core.rmem_max."},
    {Reason::queue_full, "queue_full", drop, logged, "The {field} queue was full.",
     "send more slowly."},
    {Reason::switch_buffer_full, "switch_buffer_full", drop, recorded,
     "The switch's output toward {address} held {actual} bytes, and had no room for the frame.",
     "send less to that device at once, raise [switch] buffer from {expected} bytes, or set "
     "[switch] lossless = true."},
    {Reason::link_refused, "link_refused", drop, logged,
     "The kernel's interface refused a frame of {actual} bytes.",
     "give the other end of a veth pair the same MTU, and see whether `tc -s qdisc` shows drops."},
    {Reason::send_failed, "send_failed", drop, logged,
     "The kernel would not send a datagram from {address}: {field}.",
     "see that the interface has that address and a route to the peer, and that no firewall stops "
     "UDP port 4791."},
    {Reason::peer_unreachable, "peer_unreachable", drop, logged,
     "An ICMP error came from {address}: {field}.",
     "if the connection was refused, start the peer's RoCE device. Otherwise check its address, "
     "the routes, and that no firewall stops UDP port 4791."},
    {Reason::exceeds_path_mtu, "exceeds_path_mtu", drop, logged,
     "The packet is longer than the path's MTU of {expected}.",
     "set [port] mtu = {expected} on both hosts, or lower the QP's mtu."},
    {Reason::device_down, "device_down", drop, recorded,
     "The device was taken down or removed, so it passes no frames.",
     "bring it back with `uroce device up` or `uroce device add`."},
    // Finding the QP.
    {Reason::unknown_qpn, "unknown_qpn", drop, logged,
     "No QP has the number {actual:#x}. Existing QPs: {qps}.",
     "send to one of those, or pin this number with qpn in a [[qp]]."},
    {Reason::transport_mismatch, "transport_mismatch", drop, logged,
     "Opcode {actual:#04x} is not for this QP, whose type is {field}.",
     "use opcodes 0x00-0x1f for RC, 0x20-0x3f for UC and 0x64-0x65 for UD."},
    {Reason::wrong_peer, "wrong_peer", drop, logged,
     "This QP is connected to {address}, and takes packets from no other address.",
     "send from {address}, or change peer_ip."},
    {Reason::qp_not_ready, "qp_not_ready", drop, recorded,
     "The QP is in state {field}, and takes no such packet yet.",
     "move it to RTR (and to RTS for responses) before the peer sends."},
    {Reason::qp_in_error, "qp_in_error", drop, recorded, "The QP is in the error state. {cause}",
     "correct that first. `uroce qp reset` revives a static QP, and on_error = \"continue\" keeps "
     "it up."},
    {Reason::qkey_mismatch, "qkey_mismatch", drop, logged,
     "The Q_Key is {actual:#x}, and this QP has {expected:#x}.",
     "send Q_Key {expected:#x}, or change the QP's qkey."},
    {Reason::no_multicast_member, "no_multicast_member", drop, counted,
     "No QP is attached to the multicast group {address}.", ""},
    {Reason::cnp_received, "cnp_received", accepted, recorded,
     "A congestion notification arrived: this QP's packets were marked on their way. It slows "
     "down, unless the port has congestion = \"none\".",
     ""},
    // The responder.
    {Reason::psn_ahead, "psn_ahead", nak_sequence, recorded,
     "PSN {actual} is ahead of the expected {expected}: a packet is missing. The gap gets a NAK, "
     "and not each packet after it.",
     "send PSN {expected}, or set psn_check = \"resync\" to execute any PSN."},
    {Reason::packet_kept, "packet_kept", accepted, counted,
     "The packet came after a gap. It is kept until the missing packets arrive.", ""},
    {Reason::keeping_full, "keeping_full", drop, recorded,
     "PSN {actual} came while PSN {expected} was missing, and must be sent again. It could not be "
     "kept, as {field}.",
     ""},
    {Reason::psn_duplicate, "psn_duplicate", replayed, recorded,
     "PSN {actual} was already used (the next is {expected}), so the request was answered as a "
     "duplicate and changed nothing.",
     "for a new request send PSN {expected}, or set psn_check = \"resync\"."},
    {Reason::psn_already_used, "psn_already_used", drop, recorded,
     "PSN {actual} was already used (the next is {expected}), and no saved result matches it, so "
     "nothing was executed.",
     "for a new request send PSN {expected}, or set psn_check = \"resync\"."},
    {Reason::psn_far_ahead, "psn_far_ahead", nak_sequence, recorded,
     "PSN {actual} is far from the expected PSN {expected}, by more than a loss explains. The "
     "sender has another first PSN, or still counts for an earlier connection.",
     "start at PSN {expected}, or give this QP the sender's first PSN: psn in a [[qp]], rq_psn "
     "with "
     "verbs. On a static QP, psn_check = \"resync\" executes any PSN."},
    {Reason::psn_far_behind, "psn_far_behind", replayed, recorded,
     "PSN {actual} is far from the expected PSN {expected}. It lies in the half of all PSNs that "
     "count as duplicates, so nothing was executed. The sender has another first PSN, or still "
     "counts for an earlier connection.",
     "start at PSN {expected}, or give this QP the sender's first PSN: psn in a [[qp]], rq_psn "
     "with "
     "verbs. On a static QP, psn_check = \"resync\" executes any PSN."},
    {Reason::psn_before_first, "psn_before_first", replayed, recorded,
     "PSN {actual} comes before this QP's first PSN, {detail}. It counts as a duplicate, so "
     "nothing was executed.",
     "start at PSN {expected}, or give this QP the sender's first PSN: psn in a [[qp]], rq_psn "
     "with "
     "verbs. On a static QP, psn_check = \"resync\" executes any PSN."},
    {Reason::psn_resynced, "psn_resynced", accepted, counted,
     "PSN {actual} was executed in place of {expected}, as psn_check is \"resync\".", ""},
    {Reason::packets_missing, "packets_missing", accepted, recorded,
     "PSN {actual} arrived in place of {expected}. Packets that never came: {detail}. Nothing asks "
     "for them again, as psn_check is \"resync\".",
     "look for the loss on the link or in the sender. With psn_check = \"strict\", a gap gets a "
     "NAK."},
    {Reason::message_lost, "message_lost", drop, recorded,
     "PSN {actual} arrived in place of {expected}, so a UC message was lost or given up. Packets "
     "missing just before it: {detail}.",
     "UC does not retransmit: use RC on a link that loses packets."},
    {Reason::opcode_unsupported, "opcode_unsupported", nak_invalid, logged,
     "Opcode {actual:#04x} is reserved, or is not an operation of this device.",
     "check the BTH's first byte."},
    {Reason::opcode_sequence, "opcode_sequence", nak_invalid, logged,
     "The opcode is out of order: {field}.",
     "send a message as ONLY, or as FIRST, any MIDDLEs and LAST of one operation."},
    {Reason::qp_access_denied, "qp_access_denied", nak_invalid, logged,
     "This QP does not allow remote {field} access.",
     "add \"{field}\" to the [[qp]]'s access. With verbs, that is qp_access_flags."},
    {Reason::rd_atomic_depth_zero, "rd_atomic_depth_zero", nak_invalid, logged,
     "This QP takes no Reads or atomics: max_dest_rd_atomic is 0.",
     "set it to 1 or more. With rdma_cm, that is responder_resources in rdma_accept()."},
    {Reason::rd_atomic_depth_exceeded, "rd_atomic_depth_exceeded", nak_invalid, logged,
     "{actual} Reads and atomics are outstanding, and max_dest_rd_atomic is {expected}.",
     "wait for responses before sending more, or raise max_dest_rd_atomic."},
    {Reason::mtu_mismatch, "mtu_mismatch", nak_invalid, logged,
     "The packet carries {actual} bytes, which does not fit this QP's MTU of {expected}: FIRST and "
     "MIDDLE carry exactly one MTU, and no packet more.",
     "use one MTU on both sides. This QP has {expected}; the sender seems to use {detail}."},
    {Reason::length_mismatch, "length_mismatch", nak_invalid, logged,
     "The payload has {actual} bytes, but {field} is {expected}.",
     "make the RETH's DMA length the sum of the payloads, without padding or ICRC."},
    {Reason::padding_invalid, "padding_invalid", nak_invalid, logged,
     "The BTH's pad count is {actual}, but a payload of {detail} bytes needs {expected}.",
     "pad the payload to a multiple of 4 bytes, and put the number of pad bytes in the BTH."},
    {Reason::message_too_long, "message_too_long", nak_invalid, logged,
     "The message has {actual} bytes, and the limit is {expected}.",
     "split it into several messages."},
    {Reason::atomic_misaligned, "atomic_misaligned", nak_invalid, logged,
     "The address {actual:#x} is not a multiple of 8, as an atomic's must be.",
     "use an aligned address, such as {expected:#x}."},
    {Reason::rkey_unknown, "rkey_unknown", nak_access, logged,
     "No region or window has the rkey {actual:#x}. {regions}",
     "send the region's rkey (`uroce status` shows it), or pin this one with rkey in a [[mr]]."},
    {Reason::rkey_invalidated, "rkey_invalidated", nak_access, logged,
     "The rkey {actual:#x} has been invalidated, or its window is not bound.",
     "bind the window again. For a static region, `uroce qp reset` makes the key valid again."},
    {Reason::pd_mismatch, "pd_mismatch", nak_access, logged,
     "The key {actual:#x} belongs to another {field}.",
     "use a region of this QP's protection domain; in the config, give both the same pd."},
    {Reason::mr_access_denied, "mr_access_denied", nak_access, logged,
     "The region with key {actual:#x} does not allow {field} access.",
     "add \"{field}\" to the [[mr]]'s access. With verbs, that is the access flags of "
     "ibv_reg_mr()."},
    {Reason::out_of_bounds, "out_of_bounds", nak_access, logged,
     "The request for {length} bytes at {actual:#x} is outside the region's {detail} bytes at "
     "{expected:#x}.",
     "stay within the region. An address is absolute, not an offset."},
    {Reason::invalidate_refused, "invalidate_refused", nak_invalid, logged,
     "The key {actual:#x} cannot be invalidated: {field}.",
     "invalidate only a bound type 2 window, or a static region, of this protection domain."},
    {Reason::receiver_not_ready, "receiver_not_ready", rnr, recorded,
     "No receive is posted; on RC, the sender is told to wait {actual} us.",
     "post receives ahead of the sender. On a static QP, set recv = \"sink\" or \"keep\". With "
     "\"keep\", take the messages with `uroce recv`, or raise recv_depth."},
    {Reason::receive_too_small, "receive_too_small", nak_invalid, logged,
     "The message has at least {actual} bytes, and the posted receive holds {expected}.",
     "post larger receives, or raise a static QP's recv_size. On UD, add 40 bytes for the GRH."},
    {Reason::receive_invalid, "receive_invalid", nak_operational, logged,
     "The posted receive cannot be used: its {field} ({actual:#x}) is wrong.",
     "give each SGE the lkey of a region with local write access that covers it."},
    {Reason::memory_fault, "memory_fault", nak_operational, logged,
     "The registered memory could not be reached.",
     "deregister memory before an exec, before its file shrinks, and before it is released in a "
     "way that the shim cannot see."},
    {Reason::memory_released, "memory_released", nak_operational, logged,
     "The page at {actual:#x} is registered, but its program has released it with {field}.",
     "deregister memory before it is released, and register it again after it is reused."},
    // The requester.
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
    // Verbs.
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
    // Connections.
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
    // Findings in a capture.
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
    // Scripted faults.
    {Reason::fault_rnr, "fault_rnr", rnr, recorded, "Fault {actual} forced this answer.",
     "`uroce fault clear` removes it."},
    {Reason::fault_nak_sequence, "fault_nak_sequence", nak_sequence, recorded,
     "Fault {actual} forced this answer.", "`uroce fault clear` removes it."},
    {Reason::fault_nak_invalid, "fault_nak_invalid", nak_invalid, recorded,
     "Fault {actual} forced this answer.", "`uroce fault clear` removes it."},
    {Reason::fault_nak_access, "fault_nak_access", nak_access, recorded,
     "Fault {actual} forced this answer.", "`uroce fault clear` removes it."},
    {Reason::fault_nak_operational, "fault_nak_operational", nak_operational, recorded,
     "Fault {actual} forced this answer.", "`uroce fault clear` removes it."},
    {Reason::fault_injected, "fault_injected", fault, recorded,
     "Fault {actual} ({field}) was applied.", "`uroce fault clear` removes it."},
}};

constexpr bool in_enum_order() {
  for (size_t i = 0; i < table.size(); ++i) {
    if (static_cast<size_t>(table[i].reason) != i) return false;
  }
  return true;
}
static_assert(in_enum_order());

}  // namespace

const ReasonInfo& describe(Reason reason) { return table[static_cast<size_t>(reason)]; }

std::span<const ReasonInfo> all_reasons() { return table; }

const char* name(Answer answer) {
  switch (answer) {
    case drop: return "dropped";
    case nak_sequence: return "NAK PSN sequence error (0x60)";
    case nak_invalid: return "NAK invalid request (0x61)";
    case nak_access: return "NAK remote access error (0x62)";
    case nak_operational: return "NAK remote operational error (0x63)";
    case rnr: return "RNR NAK";
    case replayed: return "answered again";
    case accepted: return "accepted";
    case retry: return "sent again";
    case completion: return "error completion";
    case event: return "error event";
    case error_code: return "verb refused";
    case reject: return "CM REJ";
    case fault: return "scripted fault";
  }
  return "";
}

}  // namespace uroce
