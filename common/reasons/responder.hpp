// What a responder refuses or tolerates.
#pragma once

#include <array>

#include "common/reason.hpp"

namespace uroce::reasons {

using enum Answer;
using enum Volume;

constexpr auto responder = std::to_array<ReasonInfo>({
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
     "This QP takes no Reads, atomics or Flushes: max_dest_rd_atomic is 0.",
     "set it to 1 or more. With rdma_cm, that is responder_resources in rdma_accept()."},
    {Reason::rd_atomic_depth_exceeded, "rd_atomic_depth_exceeded", nak_invalid, logged,
     "{actual} Reads, atomics and Flushes are outstanding, and max_dest_rd_atomic is {expected}.",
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
    {Reason::flush_invalid, "flush_invalid", nak_invalid, logged,
     "The Flush's {field} is {actual}.",
     "ask for visibility (1), persistence (2) or both, over a range (0) or the whole region (1)."},
    {Reason::flush_failed, "flush_failed", nak_operational, logged,
     "A persistent Flush could not write the region to its file: {field}.",
     "check the file's disk. The bytes are in memory, but may not outlast a crash."},
    {Reason::page_faulted, "page_faulted", accepted, counted,
     "A QP waited for the pages of an on-demand region.",
     "`ibv_advise_mr` brings them in beforehand."},
    {Reason::page_unmapped, "page_unmapped", nak_access, logged,
     "The region is on demand, and its program has no {field} mapping at {actual:#x}.",
     "map that address, with the protection that the access needs."},
    {Reason::memory_slow, "memory_slow", rnr, logged,
     "The request has waited {actual} ms for {field}, and has come again.",
     "nothing, if the requester's `rnr_retry` is 7. It is served once that wait is over."},
    {Reason::holding_full, "holding_full", drop, recorded,
     "The QP waits for a page or the disk, and has no room to hold PSN {actual} meanwhile.", ""},
    {Reason::xrc_srq_unknown, "xrc_srq_unknown", nak_invalid, logged,
     "The XRCETH names SRQ {actual:#x}, which {field}.",
     "send the number that `ibv_get_srq_num` gives for an SRQ in the receiving QP's XRC domain."},
});

}  // namespace uroce::reasons
