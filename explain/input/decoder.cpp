#include "explain/input/decoder.hpp"

#include <algorithm>
#include <string_view>

#include "explain/input/infiniband.hpp"
#include "explain/input/lookalikes.hpp"
#include "transport/wire/icrc_slips.hpp"
#include "transport/wire/long_datagram.hpp"

namespace uroce::explain {
namespace {

using wire::bth_bytes;
using wire::ethernet_bytes;
using wire::icrc_bytes;
using wire::ipv4_bytes;
using wire::ipv6_bytes;
using wire::roce_port;
using wire::udp_bytes;

constexpr size_t largest_ip_packet = ipv6_bytes + 0xffff;
constexpr size_t least_after_ip = udp_bytes + bth_bytes + icrc_bytes;

size_t protocol_offset(size_t ip_bytes) { return ip_bytes == ipv4_bytes ? 9 : 6; }

size_t ip_bytes_of(const Record& record) {
  return record.ether_type == wire::ether_type::ipv4 ? ipv4_bytes : ipv6_bytes;
}

bool is_later_fragment(Bytes ipv4) { return (load_be16(&ipv4[6]) & 0x1fff) != 0; }

bool is_roce_with_options(Bytes ipv4) {
  const size_t udp = size_t{4} * (ipv4[0] & 15);
  return udp > ipv4_bytes && ipv4.size() >= udp + 4 && ipv4[9] == wire::ip_protocol::udp &&
         !is_later_fragment(ipv4) && load_be16(&ipv4[udp + 2]) == roce_port;
}

// Up to the ICRC's end: by the IP length, or by the UDP length if that one cannot be right.
std::optional<Bytes> sealed_part(Bytes ip, size_t ip_bytes) {
  if (ip.size() < ip_bytes + least_after_ip) return std::nullopt;
  const size_t by_ip = ip_bytes == ipv4_bytes ? load_be16(&ip[2]) : ipv6_bytes + load_be16(&ip[4]);
  for (const size_t length : {by_ip, ip_bytes + load_be16(&ip[ip_bytes + 4])}) {
    if (length >= ip_bytes + least_after_ip && length <= ip.size()) return ip.first(length);
  }
  return std::nullopt;
}

// From the BTH on. `held` starts there too.
void add_transport_headers(const Frame& frame, Bytes held, Headers& headers) {
  namespace has = wire::has;
  constexpr size_t mad_header_bytes = 24;
  constexpr size_t cm_fields_bytes = 96;
  const auto add = [&](const char* name, size_t size) {
    const Bytes header = held.first(std::min(size, held.size()));
    headers.add(name, header);
    held = held.subspan(header.size());
  };
  add("BTH", bth_bytes);
  if (!frame.parsed) return;
  const wire::OpcodeInfo& info = frame.info();
  if (info.carries(has::deth)) add("DETH", wire::deth_bytes);
  if (info.carries(has::xrceth)) add("XRCETH", wire::xrceth_bytes);
  if (info.carries(has::feth)) add("FETH", wire::feth_bytes);
  if (info.carries(has::reth)) add("RETH", wire::reth_bytes);
  if (info.carries(has::atomic_eth)) add("AtomicETH", wire::atomic_eth_bytes);
  if (info.carries(has::aeth)) add("AETH", wire::aeth_bytes);
  if (info.carries(has::atomic_ack_eth)) add("AtomicAckETH", wire::atomic_ack_eth_bytes);
  if (info.carries(has::immediate)) add("ImmDt", wire::immediate_bytes);
  if (info.carries(has::ieth)) add("IETH", wire::immediate_bytes);
  if (frame.dest_qpn == gsi_qpn && frame.payload.size() >= mad_header_bytes + cm_fields_bytes) {
    add("MAD", mad_header_bytes);
    add("MAD data", cm_fields_bytes);
  } else {
    add("Payload", std::min<size_t>(frame.payload.size(), 16));
  }
  if (frame.whole) headers.add("ICRC", frame.ip.last(icrc_bytes));
}

std::shared_ptr<const Headers> headers_of(const Record& record, Bytes ip, const Frame& frame,
                                          const Headers& outer) {
  auto headers = std::make_shared<Headers>(outer);
  const size_t udp = is_native(record) ? ipv6_bytes : ip_bytes_of(record);
  if (ip.size() < udp + udp_bytes) return headers;
  if (is_native(record)) {
    add_native_headers(record, *headers);
  } else {
    headers->add(udp == ipv4_bytes ? "IPv4" : "IPv6", ip.first(udp));
    headers->add("UDP", ip.subspan(udp, udp_bytes));
  }
  add_transport_headers(frame, ip.subspan(udp + udp_bytes), *headers);
  return headers;
}

}  // namespace

bool Decoder::decode(const Record& record, const Headers* outer, Frame& frame) {
  if (is_native(record)) {
    if (!decode_native(record, frame)) return false;
  } else {
    uint64_t* const left_out = screen(record);
    *(left_out != nullptr ? left_out : &counts_.roce) += record.number.segment <= 1 ? 1 : 0;
    if (left_out != nullptr) return false;
    examine(record, true, frame);
  }
  if (outer != nullptr) {
    const Bytes ip = is_native(record) ? Bytes(translated_) : record.bytes;
    frame.wire_headers = headers_of(record, ip, frame, *outer);
  }
  return true;
}

bool Decoder::decode_native(const Record& record, Frame& frame) {
  const size_t size = native_size(record);
  if (size == 0) {
    // Only InfiniBand's raw packets have no transport.
    const bool is_raw = record.ether_type == content::infiniband && record.bytes.size() >= 2 &&
                        (record.bytes[1] & 2) == 0;
    ++(is_raw ? counts_.other : counts_.unreadable);
    return false;
  }
  const Record packet = as_roce_v2(record, translated_);
  if (uint64_t* const left_out = screen(packet)) {
    ++*left_out;
    return false;
  }
  ++(record.ether_type == content::infiniband ? counts_.infiniband : counts_.roce_v1);
  examine(packet, false, frame);
  if (!checks_icrc_ || record.bytes.size() < size) return true;
  // Sniffers and converters of these framings need not keep the ICRC, so a wrong one counts only
  // once a right one has shown that this capture does.
  const Objection wrong = check_native_icrc(record);
  has_right_native_icrc_ |= !wrong;
  if (has_right_native_icrc_) frame.wrong_icrc = wrong;
  counts_.unverified += has_right_native_icrc_ ? 0 : 1;
  return true;
}

uint64_t* Decoder::screen(const Record& record) {
  const bool is_cut = record.missing != 0;
  if (record.ether_type == content::cut_short) return is_cut ? &counts_.unreadable : &counts_.other;
  const bool is_ipv4 = record.ether_type == wire::ether_type::ipv4;
  if (!is_ipv4 && record.ether_type != wire::ether_type::ipv6) return count_for_other(record);
  const size_t ip_bytes = ip_bytes_of(record);
  const Bytes held = record.bytes;
  if (held.size() < ip_bytes + 4) {
    const size_t protocol = protocol_offset(ip_bytes);
    const bool may_be_udp = held.size() <= protocol || held[protocol] == wire::ip_protocol::udp;
    return is_cut && may_be_udp ? &counts_.unreadable : &counts_.other;
  }

  const int distance = distance_from_roce(held, ip_bytes);
  if (distance != 0 && !(is_ipv4 && is_roce_with_options(held)) &&
      (distance > 1 || !was_roce_before_damage(record, ip_bytes))) {
    return count_for_other(record);
  }
  if (is_cut && held.size() < ip_bytes + udp_bytes + bth_bytes) return &counts_.unreadable;
  if (distance == 0 && load_be16(&held[ip_bytes + 2]) != roce_port &&
      held.size() + record.missing > ip_bytes + udp_bytes + wire::longest_segment &&
      load_be16(&held[ip_bytes + 6]) != 0) {
    return &counts_.unsplit;
  }
  return copies_.is_copy(record, ip_bytes) ? &counts_.copies : nullptr;
}

uint64_t* Decoder::count_for_other(const Record& record) {
  if (const auto port = port_of_lookalike(record)) return &counts_.on_other_ports[*port];
  return hides_roce(record) ? &counts_.wrapped : &counts_.other;
}

// How many bits keep this from being UDP to RoCEv2's port, if it has no IP options.
int Decoder::distance_from_roce(Bytes ip, size_t ip_bytes) const {
  const uint16_t port = load_be16(&ip[ip_bytes + 2]);
  return std::popcount<uint8_t>(ip[protocol_offset(ip_bytes)] ^ wire::ip_protocol::udp) +
         (port == port_ ? 0 : std::popcount<uint16_t>(port ^ roce_port));
}

void Decoder::examine(const Record& record, bool has_own_icrc, Frame& frame) {
  const size_t ip_bytes = ip_bytes_of(record);
  const bool is_ipv4 = ip_bytes == ipv4_bytes;
  const Bytes held = record.bytes.first(std::min(record.bytes.size(), largest_ip_packet));
  const bool is_on_port = distance_from_roce(held, ip_bytes) == 0;
  const bool checks_icrc =
      checks_icrc_ && has_own_icrc && (is_on_port || !is_ipv4 || !is_roce_with_options(held));
  buffer_.assign(ethernet_bytes, 0);
  store_be16(&buffer_[ethernet_bytes - 2], record.ether_type);
  buffer_.insert(buffer_.end(), held.begin(), held.end());
  buffer_.resize(ethernet_bytes + std::min(held.size() + record.missing, largest_ip_packet));

  frame.number = record.number;
  frame.time = record.time;
  frame.network = record.network;
  frame.source_port = load_be16(&held[ip_bytes]);
  const auto sealed = sealed_part(Bytes(buffer_).subspan(ethernet_bytes), ip_bytes);
  frame.whole = !sealed || sealed->size() <= held.size();
  if (!frame.whole) ++(record.was_cut_by_switch ? counts_.cut_by_switch : counts_.cut);
  if (sealed && frame.whole && checks_icrc) frame.wrong_icrc = wire::check_icrc(*sealed, is_ipv4);
  if (is_on_port) store_be16(&buffer_[ethernet_bytes + ip_bytes + 2], roce_port);
  parse(frame);
  if ((frame.wrong_icrc || frame.malformed) && checks_icrc) take_in_icrc(frame, held);
  const size_t headers = ip_bytes + udp_bytes + frame.info().header_bytes;
  // A switch may end what it cuts with a checksum of its own.
  const size_t trusted = held.size() - (record.was_cut_by_switch ? 4 : 0);
  frame.has_headers = trusted >= headers;
  if (trusted > headers) frame.payload_held = std::min(trusted - headers, frame.payload.size());
}

// The parser stops at a wrong IPv4 checksum, which leaves the rest readable, so that is put right.
void Decoder::parse(Frame& frame) {
  wire::Packet& packet = frame;
  uint8_t* const ip = &buffer_[ethernet_bytes];
  Objection verdict = wire::parse(buffer_, packet);
  if (verdict && verdict->field == std::string_view("checksum")) {
    frame.malformed = verdict;
    store_be16(ip + 10, static_cast<uint16_t>(verdict->expected));
    verdict = wire::parse(buffer_, packet = {});
  }
  frame.parsed = !verdict;
  if (verdict && verdict->reason != Reason::not_roce) frame.malformed = verdict;
}

// If the lengths leave the ICRC out, that is the frame's one fault, and they are put right.
void Decoder::take_in_icrc(Frame& frame, Bytes held) {
  const bool is_ipv4 = frame.is_ipv4();
  const Objection slip = wire::check_lengths_count_icrc(held, is_ipv4);
  if (!slip) return;
  frame.wrong_icrc = slip;
  frame.malformed.reset();
  wire::set_lengths(&buffer_[ethernet_bytes], is_ipv4, slip->length);
  static_cast<wire::Packet&>(frame) = {};
  parse(frame);
}

// A flipped bit in the protocol or the port hides a packet, but its ICRC still proves what it was.
bool Decoder::was_roce_before_damage(const Record& record, size_t ip_bytes) {
  const auto sealed = sealed_part(record.bytes, ip_bytes);
  if (!sealed) return false;
  buffer_.assign(sealed->begin(), sealed->end());
  buffer_[protocol_offset(ip_bytes)] = wire::ip_protocol::udp;
  store_be16(&buffer_[ip_bytes + 2], roce_port);
  return !wire::check_icrc(buffer_, ip_bytes == ipv4_bytes);
}

}  // namespace uroce::explain
