// Why a frame reaches no QP.
#pragma once

#include <array>

#include "common/reason.hpp"

namespace uroce::reasons {

using enum Answer;
using enum Volume;

constexpr auto frames = std::to_array<ReasonInfo>({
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
    {Reason::unknown_qpn, "unknown_qpn", drop, logged,
     "No QP has the number {actual:#x}. Existing QPs: {qps}.",
     "send to one of those, or pin this number with qpn in a [[qp]]."},
    {Reason::transport_mismatch, "transport_mismatch", drop, logged,
     "Opcode {actual:#04x} is not for this QP, whose type is {field}.",
     "use opcodes 0x00-0x1f for RC, 0x20-0x3f for UC, 0x64-0x65 for UD and 0xa0-0xbf for XRC, "
     "whose "
     "requests go to an XRC_RECV QP."},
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
});

}  // namespace uroce::reasons
