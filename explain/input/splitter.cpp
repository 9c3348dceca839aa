#include "explain/input/splitter.hpp"

#include "transport/wire/opcode.hpp"

namespace uroce::explain {

Splitter::Shown Splitter::examine(const Record& record) {
  const Bytes ip = record.bytes;
  const bool is_ipv4 = !ip.empty() && ip[0] >> 4 == 4;
  if (record.ether_type != (is_ipv4 ? wire::ether_type::ipv4 : wire::ether_type::ipv6)) return {};

  const auto datagram = wire::split_datagram(ip, 0, latest_segment_bytes_);
  if (!datagram) {
    if (record.missing == 0 || !wire::may_hide_segments(ip)) return {};
    ++counts_.hiding;
    ++counts_.left_out;
    return {.packets = 0, .hides_more = true};
  }
  // A frame that was shorter than its lengths on the wire too has that as its fault.
  if (datagram->held.size() + record.missing < datagram->total_bytes) return {};

  latest_segment_bytes_ = datagram->segment_bytes;
  size_t packets = datagram->count_held_whole();
  if (datagram->held.size() >= packets * datagram->segment_bytes + wire::bth_bytes) ++packets;
  const bool hides_more = packets < datagram->count();
  ++counts_.frames;
  counts_.packets += datagram->count();
  counts_.hiding += hides_more ? 1 : 0;
  return {.datagram = datagram, .packets = packets, .hides_more = hides_more};
}

Record Splitter::segment_of(const Record& record, const wire::LongDatagram& datagram,
                            size_t index) {
  buffer_.resize(datagram.frame_bytes(index));
  Record segment = record;
  segment.number.segment = static_cast<uint32_t>(index + 1);
  segment.bytes = Bytes(buffer_).first(datagram.write(index, buffer_.data()));
  segment.missing = buffer_.size() - segment.bytes.size();
  return segment;
}

}  // namespace uroce::explain
