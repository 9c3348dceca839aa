#include "transport/wire/long_datagram.hpp"

#include <zlib.h>

#include <algorithm>
#include <boost/container/static_vector.hpp>

#include "common/ids.hpp"
#include "transport/wire/icrc.hpp"
#include "transport/wire/icrc_slips.hpp"
#include "transport/wire/opcode.hpp"

namespace uroce::wire {
namespace {

constexpr size_t shortest_segment = bth_bytes + icrc_bytes;
constexpr size_t segment_step = 4;  // Payloads are padded to this.

using SegmentSizes = boost::container::static_vector<size_t, 6>;

bool is_mergeable(Bytes ip) {
  if (ip.empty() || (ip[0] != 0x45 && ip[0] >> 4 != 6)) return false;
  const size_t udp = ip_header_bytes(ip);
  return ip.size() >= udp + udp_bytes + bth_bytes && load_be16(&ip[udp + 6]) != 0 &&
         ip[udp == ipv4_bytes ? 9 : 6] == ip_protocol::udp && load_be16(&ip[udp + 2]) == roce_port;
}

// The frame as a datagram of one segment. Its segments get new lengths and a new checksum, so a
// fault in those must be left for the parser to name.
std::optional<LongDatagram> as_one_segment(Bytes frame, size_t ip_offset) {
  const Bytes ip = frame.subspan(ip_offset);
  if (!is_mergeable(ip)) return std::nullopt;
  const size_t udp = ip_header_bytes(ip);
  const size_t length = load_be16(&ip[udp + 4]);
  const bool is_sound = udp == ipv6_bytes ? load_be16(&ip[4]) == length
                                          : load_be16(&ip[2]) == udp + length &&
                                                (load_be16(&ip[6]) & ipv4_fragment_bits) == 0 &&
                                                checksum_finish(checksum_add(ip.first(udp))) == 0;
  if (!is_sound || length < udp_bytes + 2 * shortest_segment) return std::nullopt;
  const size_t total = length - udp_bytes;
  const Bytes rest = ip.subspan(udp + udp_bytes);
  return LongDatagram{.headers = frame.first(frame.size() - rest.size()),
                      .ip_offset = ip_offset,
                      .held = rest.first(std::min(rest.size(), total)),
                      .total_bytes = total,
                      .segment_bytes = total,
                      .ids_rise = true};
}

// The sizes that a packet's own headers allow it. It is empty if they leave that open.
SegmentSizes stated_sizes(Bytes packet) {
  constexpr size_t mad_bytes = 256;
  const OpcodeInfo& opcode = info(packet[0]);
  const size_t bare = opcode.header_bytes + icrc_bytes;
  const size_t reth = bth_bytes + (opcode.carries(has::xrceth) ? xrceth_bytes : 0);
  if (!opcode.is_last()) return {bare + 256, bare + 512, bare + 1024, bare + 2048, bare + 4096};
  switch (opcode.operation) {
    case Operation::read:
    case Operation::compare_swap:
    case Operation::fetch_add:
    case Operation::flush:
    case Operation::acknowledge:
    case Operation::atomic_acknowledge: return {bare};
    case Operation::write:
    case Operation::atomic_write:
      if (!opcode.carries(has::reth) || packet.size() < reth + reth_bytes) return {};
      return {bare + (size_t{load_be32(&packet[reth + 12])} + 3) / 4 * 4};
    default:
      if (Qpn{load_be32(&packet[4]) & mask24} != gsi_qpn) return {};
      return {bare + mad_bytes};
  }
}

bool has_size(const SegmentSizes& sizes, size_t size) {
  return std::ranges::find(sizes, size) != sizes.end();
}

// By a packet's size in steps: what its IP and UDP lengths add to its ICRC, against lengths of 0.
// A CRC is linear, so the packet's other bytes have no part in that.
using LengthTerms = std::array<uint32_t, longest_segment / segment_step + 1>;

LengthTerms make_length_terms(size_t ip_bytes) {
  LengthTerms terms{};
  std::array<uint8_t, ipv6_bytes + udp_bytes + longest_segment> blank{};
  blank[0] = ip_bytes == ipv4_bytes ? 0x45 : 0x60;
  auto sized = blank;
  for (size_t size = shortest_segment; size <= longest_segment; size += segment_step) {
    const size_t length = ip_bytes + udp_bytes + size;
    set_lengths(sized.data(), ip_bytes == ipv4_bytes, length);
    terms[size / segment_step] =
        compute_icrc({sized.data(), length}) ^ compute_icrc({blank.data(), length});
  }
  return terms;
}

const LengthTerms& length_terms(size_t ip_bytes) {
  static const std::array terms{make_length_terms(ipv4_bytes), make_length_terms(ipv6_bytes)};
  return terms[ip_bytes == ipv4_bytes ? 0 : 1];
}

// Writes the IP and UDP headers of a segment.
void write_segment_headers(const LongDatagram& datagram, size_t index, uint8_t* ip) {
  const Bytes shared = datagram.headers.subspan(datagram.ip_offset);
  const size_t udp = shared.size() - udp_bytes;
  std::ranges::copy(shared, ip);
  if (udp == ipv4_bytes && datagram.ids_rise)
    store_be16(ip + 4, static_cast<uint16_t>(load_be16(ip + 4) + index));
  store_be16(ip + udp + 6, 0);
  set_lengths(ip, udp == ipv4_bytes, datagram.frame_bytes(index) - datagram.ip_offset);
}

// The ways to find the size of a datagram's segments.
class BoundarySearch {
 public:
  BoundarySearch(const LongDatagram& whole, const CrcWay& crc)
      : whole_(whole),
        crc_(crc),
        ip_bytes_(whole.headers.size() - whole.ip_offset - udp_bytes),
        longest_(
            std::min({longest_segment, whole.total_bytes - shortest_segment, whole.held.size()})) {}

  std::optional<LongDatagram> run(size_t likely_bytes) const {
    SegmentSizes likely = stated_sizes(whole_.held);
    const bool has_stated_size = has_size(likely, whole_.total_bytes);
    if (!has_size(likely, likely_bytes)) likely.push_back(likely_bytes);
    // Several packets can add up to a size that the first may have, such as that of a larger MTU.
    const auto may_be_boundary = [&](size_t at) { return is_possible(at) && looks_like_bth(at); };
    if (has_stated_size && std::ranges::none_of(likely, may_be_boundary)) return std::nullopt;
    // A packet that is sound as it stands is one packet, whatever its payload looks like.
    if (is_one_packet()) return std::nullopt;

    std::optional<size_t> size = by_likely_sizes(likely);
    if (!size) size = by_first_icrc();
    if (!size) size = by_later_icrcs(likely);
    if (!size) size = by_looks_alone(likely);
    if (!size) return std::nullopt;
    const bool ids_rise = ip_bytes_ == ipv6_bytes || witness_of(*size).value_or(Witness{}).ids_rise;
    return cut_at(*size, ids_rise);
  }

 private:
  // A segment after the first whose ICRC is right.
  struct Witness {
    size_t index = 0;
    bool ids_rise = true;
  };

  LongDatagram cut_at(size_t size, bool ids_rise = true) const {
    LongDatagram datagram = whole_;
    datagram.segment_bytes = size;
    datagram.ids_rise = ids_rise;
    return datagram;
  }

  bool is_possible(size_t size) const {
    return size >= shortest_segment && size <= longest_ && size % segment_step == 0;
  }

  // By its version, and by a P_Key that is the default or the first segment's.
  bool looks_like_bth(size_t at) const {
    if (at + 4 > whole_.held.size()) return false;
    const uint16_t pkey = load_be16(&whole_.held[at + 2]);
    return (whole_.held[at + 1] & 15) == 0 &&
           ((pkey | full_member) == default_pkey || pkey == load_be16(&whole_.held[2]));
  }

  // The ICRC of a segment up to the end of its BTH, which is past all that is masked. `head` has
  // its IP and UDP headers.
  using Head = std::array<uint8_t, ipv6_bytes + udp_bytes + shortest_segment>;
  uint32_t icrc_to_end_of_bth(Head& head, Bytes segment) const {
    std::ranges::copy(segment.first(bth_bytes), &head[ip_bytes_ + udp_bytes]);
    return compute_icrc({head.data(), ip_bytes_ + udp_bytes + shortest_segment}, crc_);
  }

  bool has_right_icrc(const LongDatagram& datagram, size_t index) const {
    const size_t size = datagram.frame_bytes(index) - datagram.headers.size();
    if (index >= datagram.count_held_whole() || size < shortest_segment) return false;
    const Bytes segment = datagram.held.subspan(index * datagram.segment_bytes, size);
    Head head{};
    write_segment_headers(datagram, index, head.data());
    const Bytes rest = segment.subspan(bth_bytes, size - shortest_segment);
    return crc_.of_long(icrc_to_end_of_bth(head, segment), rest, nullptr) ==
           load<uint32_t>(&segment[size - icrc_bytes]);
  }

  bool is_one_packet() const {
    return whole_.total_bytes <= longest_segment && has_right_icrc(whole_, 0);
  }

  std::optional<Witness> witness_of(size_t size) const {
    constexpr size_t most_asked = 8;
    const size_t end = std::min(cut_at(size).count_held_whole(), 1 + most_asked);
    for (size_t index = 1; index < end; ++index) {
      if (has_right_icrc(cut_at(size), index)) return Witness{index, true};
      if (ip_bytes_ == ipv4_bytes && has_right_icrc(cut_at(size, false), index))
        return Witness{index, false};
    }
    return std::nullopt;
  }

  std::optional<size_t> by_likely_sizes(const SegmentSizes& likely) const {
    for (const size_t size : likely) {
      if (is_possible(size) && looks_like_bth(size) && has_right_icrc(cut_at(size), 0)) return size;
    }
    return std::nullopt;
  }

  // Tries every size in one pass, so no payload can hide the boundary or make the search long.
  std::optional<size_t> by_first_icrc() const {
    const LengthTerms& terms = length_terms(ip_bytes_);
    const z_crc_t* const table = get_crc_table();
    Head head{};
    std::ranges::copy(whole_.headers.subspan(whole_.ip_offset), head.data());
    store_be16(&head[ip_bytes_ == ipv4_bytes ? 2 : 4], 0);
    store_be16(&head[ip_bytes_ + 4], 0);
    uint32_t icrc = icrc_to_end_of_bth(head, whole_.held);
    for (size_t size = shortest_segment; size <= longest_; size += segment_step) {
      const auto word = load<uint32_t>(&whole_.held[size - icrc_bytes]);
      if ((icrc ^ terms[size / segment_step]) == word) return size;
      uint32_t state = ~icrc ^ word;
      for (size_t byte = 0; byte < sizeof word; ++byte) state = table[state & 0xff] ^ state >> 8;
      icrc = ~state;
    }
    return std::nullopt;
  }

  // For a first segment that is damaged. A short last segment starts at a multiple of other sizes
  // too, so it is proof only as the second.
  std::optional<size_t> by_later_icrcs(const SegmentSizes& likely) const {
    size_t guesses_left = 8;
    for (size_t size = shortest_segment; size <= longest_; size += segment_step) {
      if (!has_size(likely, size)) {
        if (guesses_left == 0 || !looks_like_bth(size)) continue;
        --guesses_left;
      }
      const std::optional<Witness> witness = witness_of(size);
      if (witness && (witness->index == 1 || (witness->index + 1) * size <= whole_.total_bytes))
        return size;
    }
    return std::nullopt;
  }

  // For a sender whose ICRCs are all wrong, if the datagram is too long to be one packet.
  std::optional<size_t> by_looks_alone(const SegmentSizes& likely) const {
    if (whole_.total_bytes <= longest_segment) return std::nullopt;
    for (const size_t size : likely) {
      if (!is_possible(size)) continue;
      size_t at = size;
      while (looks_like_bth(at)) at += size;
      if (at > size && at + 4 > whole_.held.size()) return size;
    }
    return std::nullopt;
  }

  const LongDatagram& whole_;
  const CrcWay& crc_;
  size_t ip_bytes_;
  size_t longest_;  // That the first segment can be, and be held whole.
};

// Linux leaves the sum of the pseudo-header there, for a NIC to finish.
bool has_unfinished_checksum(Bytes ip) {
  const size_t udp = ip_header_bytes(ip);
  const Bytes addresses = ip.first(udp).last(udp == ipv4_bytes ? 8 : 32);
  const uint64_t sum =
      checksum_add(addresses, ip_protocol::udp << 8) + load<uint16_t>(&ip[udp + 4]);
  return static_cast<uint16_t>(~checksum_finish(sum)) == load<uint16_t>(&ip[udp + 6]);
}

}  // namespace

size_t LongDatagram::write(size_t index, uint8_t* to) const {
  const Bytes rest = held.subspan(std::min(index * segment_bytes, held.size()));
  const Bytes segment = rest.first(std::min(rest.size(), segment_bytes));
  std::ranges::copy(headers.first(ip_offset), to);
  write_segment_headers(*this, index, to + ip_offset);
  std::ranges::copy(segment, to + headers.size());
  return headers.size() + segment.size();
}

std::optional<size_t> offset_if_mergeable(Bytes ethernet_frame) {
  if (ethernet_frame.size() <= ethernet_bytes + vlan_bytes) return std::nullopt;
  const bool is_tagged = load_be16(&ethernet_frame[ethernet_bytes - 2]) == ether_type::vlan;
  const size_t offset = ethernet_bytes + (is_tagged ? vlan_bytes : 0);
  const Bytes ip = ethernet_frame.subspan(offset);
  const uint16_t type = ip[0] >> 4 == 4 ? ether_type::ipv4 : ether_type::ipv6;
  if (load_be16(&ethernet_frame[offset - 2]) != type || !is_mergeable(ip)) return std::nullopt;
  return offset;
}

std::optional<LongDatagram> split_datagram(Bytes frame, size_t ip_offset, size_t likely_bytes,
                                           const CrcWay& crc) {
  const std::optional<LongDatagram> whole = as_one_segment(frame, ip_offset);
  return whole ? BoundarySearch(*whole, crc).run(likely_bytes) : std::nullopt;
}

bool may_hide_segments(Bytes ip) {
  const std::optional<LongDatagram> whole = as_one_segment(ip, 0);
  return whole && whole->held.size() + shortest_segment < whole->total_bytes &&
         has_unfinished_checksum(ip) && !has_size(stated_sizes(whole->held), whole->total_bytes);
}

}  // namespace uroce::wire
