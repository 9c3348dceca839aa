#include "common/rules.hpp"

#include <array>

namespace uroce {
namespace {

constexpr auto rule_table = std::to_array<RuleInfo>({
    {Rule::reachable, "reachable",
     "The responder answers ARP or ND, accepts a connection, and answers a plain request.",
     "What every other rule needs"},
    {Rule::answer_frame, "answer_frame",
     "An answer is a whole RoCEv2 frame, with header version 0 and the partition's P_Key, to the "
     "requester's MAC address.",
     "rxe_recv.c, hdr_check"},
    {Rule::answer_icrc, "answer_icrc", "An answer has the right ICRC.",
     "rxe_recv.c, rxe_rcv; captures of rxe and ConnectX"},
    {Rule::answer_qpn, "answer_qpn", "An answer is addressed to the requester's QP.",
     "rxe_resp.c, prepare_ack_packet"},
    {Rule::acknowledged, "acknowledged",
     "A Write or Send packet with AckReq gets an ACK with its PSN, or is covered by the answer "
     "to a later packet.",
     "rxe_resp.c, acknowledge; rxe_comp.c, check_psn"},
    {Rule::psn_advances, "psn_advances",
     "Each request packet takes one PSN, and a Read takes one for each packet of its response.",
     "rxe_resp.c, execute and read_reply"},
    {Rule::psn_wraps, "psn_wraps",
     "PSNs count modulo 2^24. The half behind the expected PSN are duplicates, and the rest "
     "are ahead.",
     "rxe_resp.c, check_psn"},
    {Rule::in_order, "in_order", "Requests are executed and answered in the order of their PSNs.",
     "rxe_resp.c, get_req; rxe_comp.c, check_psn"},
    {Rule::write_lands, "write_lands",
     "A Write puts its payload at its address, without the padding, and changes no other byte.",
     "rxe_resp.c, write_data_in"},
    {Rule::send_accepted, "send_accepted",
     "A Send or an immediate that finds a receive is acknowledged.",
     "rxe_resp.c, execute and do_complete"},
    {Rule::read_answered, "read_answered",
     "A Read is answered by READ_ONLY, or by READ_FIRST, any MIDDLEs and READ_LAST, with "
     "rising PSNs from its own. All but the last hold one MTU, and the last is padded to four "
     "bytes.",
     "rxe_resp.c, read_reply; captures of rxe"},
    {Rule::read_contents, "read_contents", "A Read returns the bytes at its address.",
     "rxe_resp.c, read_reply"},
    {Rule::empty_needs_no_key, "empty_needs_no_key",
     "A Write or Read of no bytes succeeds whatever its address and rkey.",
     "rxe_resp.c, check_rkey, which cites C9-88"},
    {Rule::atomic_answered, "atomic_answered",
     "An atomic is answered by ATOMIC_ACK, with its PSN and the word's earlier value.",
     "rxe_resp.c, acknowledge; captures of rxe"},
    {Rule::fetch_add_adds, "fetch_add_adds",
     "A fetch-add adds its operand to one 64-bit word, modulo 2^64.", "rxe_resp.c, process_atomic"},
    {Rule::compare_swap_swaps, "compare_swap_swaps",
     "A compare-swap stores its operand only if all 64 bits of the word equal the compare "
     "value.",
     "rxe_resp.c, process_atomic"},
    {Rule::duplicate_acknowledged, "duplicate_acknowledged",
     "A duplicate Write or Send packet is acknowledged again, and is not executed again.",
     "rxe_resp.c, duplicate_request, which cites C9-105"},
    {Rule::read_repeated, "read_repeated",
     "A duplicate Read is answered again, and leaves the expected PSN alone.",
     "rxe_resp.c, duplicate_request and read_reply"},
    {Rule::read_resumed, "read_resumed",
     "A Read that is resumed part of the way is answered with the rest, from the PSN that it "
     "names.",
     "rxe_resp.c, duplicate_request"},
    {Rule::read_resumed_opcode, "read_resumed_opcode",
     "The answer to a resumed Read starts with READ_FIRST or READ_ONLY.",
     "rxe_comp.c, the comment on retries in check_ack"},
    {Rule::atomic_once, "atomic_once",
     "A duplicate atomic gets the value that it first got, and is never executed again.",
     "rxe_resp.c, duplicate_request"},
    {Rule::gap_nak, "gap_nak",
     "A packet ahead of the expected PSN is not executed before the missing ones, and draws "
     "NAK 0x60 with the expected PSN.",
     "rxe_resp.c, check_psn"},
    {Rule::gap_one_nak, "gap_one_nak",
     "A gap gets one NAK. The next comes only after the expected PSN has arrived.",
     "rxe_resp.c, sent_psn_nak in check_psn"},
    {Rule::rnr_nak, "rnr_nak",
     "A packet that needs a receive and finds none draws an RNR NAK with its PSN, which stays "
     "the expected one.",
     "rxe_resp.c, check_resource and rxe_responder"},
    {Rule::depth_served, "depth_served",
     "As many Reads and atomics as the depth may be outstanding, and each of them can be "
     "repeated.",
     "rxe_resp.c, find_resource"},
    {Rule::depth_exceeded, "depth_exceeded",
     "Reads beyond the depth are answered rightly, or refused with NAK 0x61.",
     "rxe_resp.c, check_resource"},
    {Rule::msn_counts, "msn_counts",
     "The MSN starts at 0, and rises by one for each message that is completed.",
     "rxe_resp.c, execute, which cites C9-148; captures of rxe"},
    {Rule::key_checked, "key_checked",
     "A request with a wrong rkey draws NAK 0x62, and is not executed.", "rxe_resp.c, check_rkey"},
    {Rule::bounds_checked, "bounds_checked",
     "A request for any byte outside the region draws NAK 0x62.", "rxe_resp.c, check_rkey"},
    {Rule::atomic_aligned, "atomic_aligned",
     "An atomic whose address is not a multiple of 8 draws NAK 0x61.",
     "rxe_resp.c, process_atomic"},
    {Rule::error_halts, "error_halts",
     "After NAK 0x61, 0x62 or 0x63, the QP executes nothing more.",
     "rxe_resp.c, do_class_ac_error and get_req"},
    {Rule::receive_fits, "receive_fits", "A Send that is longer than its receive draws NAK 0x61.",
     "rxe_resp.c, send_data_in"},
    {Rule::opcode_order, "opcode_order",
     "MIDDLE and LAST follow only a FIRST or MIDDLE of their own operation, and nothing else "
     "does. Any other order draws NAK 0x61.",
     "rxe_resp.c, check_op_seq"},
    {Rule::opcode_known, "opcode_known", "A reserved opcode draws NAK 0x61, or is dropped.",
     "rxe 6.1 drops it, as measured"},
    {Rule::packet_length, "packet_length",
     "FIRST and MIDDLE hold exactly one MTU, and no packet holds more. Any other length draws "
     "NAK 0x61.",
     "rxe_resp.c, rxe_resp_check_length, which cites C9-92"},
    {Rule::dma_length, "dma_length",
     "A Write whose payload is not as long as its RETH says draws NAK 0x61.",
     "rxe_resp.c, check_rkey"},
    {Rule::pad_count, "pad_count",
     "A packet whose pad count does not bring it to a multiple of four bytes draws NAK 0x61, "
     "or is dropped.",
     "rxe_resp.c, check_rkey"},
    {Rule::icrc_checked, "icrc_checked", "A packet with a wrong ICRC is dropped, with no answer.",
     "rxe_recv.c, rxe_rcv"},
    {Rule::icrc_masks, "icrc_masks",
     "The ICRC leaves out the fields that the network may change: the traffic class, the hop "
     "limit, the checksums, FECN and BECN.",
     "rxe_icrc.c, rxe_icrc_hdr; captures of rxe and ConnectX"},
    {Rule::header_freedom, "header_freedom",
     "A request may have any IPv4 id, UDP source port, MigReq and solicited bit, a limited "
     "P_Key, and bytes after its IP packet.",
     "rxe_recv.c, hdr_check; captures of rxe and ConnectX"},
    {Rule::foreign_dropped, "foreign_dropped",
     "A packet for another QP, partition, transport or header version, one that is cut short, "
     "or a response to nothing, is dropped with no answer.",
     "rxe_recv.c, rxe_rcv and hdr_check; rxe_comp.c, get_wqe"},
    {Rule::cnp_no_request, "cnp_no_request",
     "A CNP is no request: it gets no answer, and takes no PSN.",
     "rxe_recv.c, check_type_state; a capture of ConnectX"},
    {Rule::resend_same, "resend_same",
     "A packet that is sent again is the same request, and a Read that is resumed asks for the "
     "bytes that belong to its PSN.",
     "rxe_req.c, req_retry"},
    {Rule::rnr_waited, "rnr_waited",
     "After an RNR NAK, the requester waits for the time that it names before it sends again.",
     "rxe_comp.c, rxe_completer; rxe_req.c, rnr_nak_timer"},
    {Rule::nak_obeyed, "nak_obeyed",
     "After NAK 0x60, the requester sends the PSN that it names again.", "rxe_comp.c, check_ack"},
});

constexpr bool is_in_order_of_rules() {
  for (size_t index = 0; index < rule_table.size(); ++index) {
    if (rule_table[index].rule != static_cast<Rule>(index)) return false;
  }
  return rule_table.back().rule == Rule::nak_obeyed;
}
static_assert(is_in_order_of_rules());

}  // namespace

const RuleInfo& describe(Rule rule) { return rule_table[static_cast<size_t>(rule)]; }

std::span<const RuleInfo> responder_rules() {
  return std::span(rule_table).first(static_cast<size_t>(Rule::resend_same));
}

}  // namespace uroce
