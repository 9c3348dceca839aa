#include "transport/requester/packetizer.hpp"

namespace uroce::transport {
namespace {

namespace op = wire::op;

uint8_t message_opcode(WrOpcode opcode, bool first, bool last) {
  const bool write = opcode == WrOpcode::write || opcode == WrOpcode::write_immediate;
  if (!last && write) return first ? op::write_first : op::write_middle;
  if (!last) return first ? op::send_first : op::send_middle;
  switch (opcode) {
    case WrOpcode::write: return first ? op::write_only : op::write_last;
    case WrOpcode::write_immediate:
      return first ? op::write_only_immediate : op::write_last_immediate;
    case WrOpcode::send_immediate: return first ? op::send_only_immediate : op::send_last_immediate;
    case WrOpcode::send_invalidate:
      return first ? op::send_only_invalidate : op::send_last_invalidate;
    default: return first ? op::send_only : op::send_last;
  }
}

void fill_atomic(const Work& work, wire::Headers& headers) {
  const SendRequest::Atomic& atomic = work.request.atomic;
  const bool adds = work.opcode() == WrOpcode::fetch_add;
  headers.opcode = adds ? op::fetch_add : op::compare_swap;
  headers.rkey = atomic.rkey;
  headers.operand = adds ? atomic.compare_add : atomic.swap;
  headers.compare = adds ? 0 : atomic.compare_add;
}

void fill_datagram(const Work& work, const qp::QueuePair& qp, wire::Headers& headers) {
  constexpr uint32_t use_own_qkey = 1U << 31;
  const SendRequest::Datagram& datagram = work.request.datagram;
  headers.dest_qpn = Qpn{datagram.qpn};
  headers.qkey = (datagram.qkey & use_own_qkey) != 0 ? qp.attributes.qkey : datagram.qkey;
  headers.source_qpn = qp.qpn;
}

}  // namespace

Piece piece_of(const Work& work, Sequence at, const qp::QueuePair& qp, Sequence end) {
  const uint32_t mtu = qp.attributes.mtu;
  const auto index = static_cast<uint32_t>(at - work.first);
  const bool last = at + 1 == work.end;
  Piece piece{.headers = {.ack_request = work.needs_response(),
                          .dest_qpn = qp.attributes.dest_qpn,
                          .address = work.request.rdma.address,
                          .rkey = work.request.rdma.rkey,
                          .length = work.length,
                          .srq = work.request.flags >> send_flag::srq_shift},
              .offset = index * mtu};
  wire::Headers& headers = piece.headers;

  if (work.is_read_modify_write()) {
    fill_atomic(work, headers);
  } else if (work.opcode() == WrOpcode::read) {
    piece.packets = std::min(work.read_piece - work.place_in_piece(index),
                             static_cast<uint32_t>(std::min(work.end, end) - at));
    headers.opcode = op::read_request;
    headers.address += piece.offset;
    headers.length = std::min(piece.packets * mtu, work.length - piece.offset);
  } else if (work.opcode() == WrOpcode::atomic_write) {
    headers.opcode = op::atomic_write;
    piece.payload_bytes = work.length;
  } else if (work.opcode() == WrOpcode::flush) {
    const SendRequest::Flush& flush = work.request.flush;
    headers.opcode = op::flush;
    headers.rkey = flush.rkey;
    headers.immediate = wire::Feth{flush.placement, flush.selectivity}.word();
  } else {
    piece.payload_bytes = last ? work.length - piece.offset : mtu;
    headers.opcode = message_opcode(work.opcode(), index == 0, last);
    headers.solicited = last && work.has(send_flag::solicited) && work.opcode() != WrOpcode::write;
    headers.ack_request =
        last && is_reliable(qp.type) && (qp.signal_all || work.has(send_flag::signaled));
    const bool is_key = work.opcode() == WrOpcode::send_invalidate;
    headers.immediate = is_key ? work.request.immediate : __builtin_bswap32(work.request.immediate);
    if (qp.type == QpType::ud) fill_datagram(work, qp, headers);
  }
  headers.opcode |= op::service(qp.type);
  return piece;
}

}  // namespace uroce::transport
