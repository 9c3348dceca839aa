#include "explain/decoder.hpp"

#include <algorithm>
#include <string_view>

#include "transport/wire/icrc_slips.hpp"

namespace uroce::explain {
namespace {

using namespace wire;

constexpr size_t largest_ip_packet = ipv6_bytes + 0xffff;
constexpr size_t least_after_ip = udp_bytes + bth_bytes + icrc_bytes;

size_t protocol_offset(size_t ip_bytes) { return ip_bytes == ipv4_bytes ? 9 : 6; }

// How many bits keep this from being UDP to port 4791, if it has no IP options.
int distance_from_roce(Bytes ip, size_t ip_bytes) {
  return std::popcount<uint8_t>(ip[protocol_offset(ip_bytes)] ^ ip_protocol::udp) +
         std::popcount<uint16_t>(load_be16(&ip[ip_bytes + 2]) ^ roce_port);
}

bool is_later_fragment(Bytes ipv4) { return (load_be16(&ipv4[6]) & 0x1fff) != 0; }

bool is_roce_with_options(Bytes ipv4) {
  const size_t udp = size_t{4} * (ipv4[0] & 15);
  return udp > ipv4_bytes && ipv4.size() >= udp + 4 && ipv4[9] == ip_protocol::udp &&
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

}  // namespace

bool Decoder::decode(const Record& record, Frame& frame) {
  const uint64_t frames = record.number.segment <= 1 ? 1 : 0;
  const auto leave_out = [&](uint64_t& count) {
    count += frames;
    return false;
  };
  if (record.ether_type == ether_type::roce_v1) return leave_out(counts_.roce_v1);
  const bool is_ipv4 = record.ether_type == ether_type::ipv4;
  if (!is_ipv4 && record.ether_type != ether_type::ipv6) return leave_out(counts_.other);
  const size_t ip_bytes = is_ipv4 ? ipv4_bytes : ipv6_bytes;
  const Bytes held = record.bytes.first(std::min(record.bytes.size(), largest_ip_packet));
  if (held.size() < ip_bytes + 4)
    return leave_out(record.missing != 0 ? counts_.unreadable : counts_.other);

  const int distance = distance_from_roce(held, ip_bytes);
  const bool has_options = distance != 0 && is_ipv4 && is_roce_with_options(held);
  if (distance != 0 && !has_options && (distance > 1 || !was_roce_before_damage(record, ip_bytes)))
    return leave_out(counts_.other);
  if (record.missing != 0 && held.size() < ip_bytes + udp_bytes + bth_bytes)
    return leave_out(counts_.unreadable);
  if (is_copy(record, ip_bytes)) return leave_out(counts_.copies);
  counts_.roce += frames;

  buffer_.assign(ethernet_bytes, 0);
  store_be16(&buffer_[ethernet_bytes - 2], record.ether_type);
  buffer_.insert(buffer_.end(), held.begin(), held.end());
  buffer_.resize(ethernet_bytes + std::min(held.size() + record.missing, largest_ip_packet));

  frame.number = record.number;
  frame.time = record.time;
  const auto sealed = sealed_part(Bytes(buffer_).subspan(ethernet_bytes), ip_bytes);
  frame.whole = !sealed || sealed->size() <= held.size();
  counts_.cut += frame.whole ? 0 : 1;
  if (sealed && frame.whole && !has_options) frame.wrong_icrc = check_icrc(*sealed, is_ipv4);
  parse(frame);
  if ((frame.wrong_icrc || frame.malformed) && !has_options) take_in_icrc(frame, held);
  const size_t headers = ip_bytes + udp_bytes + frame.info().header_bytes;
  frame.has_headers = held.size() >= headers;
  if (frame.has_headers) frame.payload_held = std::min(held.size() - headers, frame.payload.size());
  return true;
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
  const Objection slip = check_lengths_count_icrc(held, is_ipv4);
  if (!slip) return;
  frame.wrong_icrc = slip;
  frame.malformed.reset();
  set_lengths(&buffer_[ethernet_bytes], is_ipv4, slip->length);
  static_cast<wire::Packet&>(frame) = {};
  parse(frame);
}

// A flipped bit in the protocol or the port hides a packet, but its ICRC still proves what it was.
bool Decoder::was_roce_before_damage(const Record& record, size_t ip_bytes) {
  const auto sealed = sealed_part(record.bytes, ip_bytes);
  if (!sealed) return false;
  buffer_.assign(sealed->begin(), sealed->end());
  buffer_[protocol_offset(ip_bytes)] = ip_protocol::udp;
  store_be16(&buffer_[ip_bytes + 2], roce_port);
  return !check_icrc(buffer_, ip_bytes == ipv4_bytes);
}

// A retransmission comes by the place where the first was seen; a copy comes by another. Where
// interfaces have no names, a VLAN or bond and its port look alike, and only time tells.
bool Decoder::is_copy(const Record& record, size_t ip_bytes) {
  constexpr size_t remembered = 1U << 14;
  constexpr Nanoseconds through_one_stack = 50'000;
  constexpr Nanoseconds through_a_queue = 1'000'000'000;
  if (!record.place) return false;

  // The addresses, the IPv4 id, the UDP ports and the transport's headers: routing changes none.
  // The UDP checksum is left out, as a long datagram's segments get theirs on the way.
  const Bytes ip = record.bytes;
  const bool is_ipv4 = ip_bytes == ipv4_bytes;
  const size_t start = is_ipv4 ? 12 : 8;
  const size_t length = is_ipv4 ? load_be16(&ip[2]) : ipv6_bytes + load_be16(&ip[4]);
  const size_t end = std::clamp(std::min(length, ip_bytes + 64), start, ip.size());
  std::array<char, ipv6_bytes + 64> copy{};
  std::memcpy(copy.data(), ip.data(), end);
  store<uint16_t>(&copy[ip_bytes + 6], 0);
  const std::string_view text(&copy[start], end - start);
  const uint64_t key = std::hash<std::string_view>{}(text) ^ load_be16(&ip[4]);

  const auto [entry, is_new] = sightings_.try_emplace(key);
  Sighting& first = entry->second;
  const Nanoseconds apart = std::abs(record.time - first.time);
  if (!is_new &&
      (first.place != *record.place ? apart < through_a_queue
                                    : !record.names_interface && apart < through_one_stack)) {
    return true;
  }
  first = {*record.place, record.time};
  if (is_new) sighting_order_.push_back(key);
  if (sighting_order_.size() > remembered) {
    sightings_.erase(sighting_order_.front());
    sighting_order_.pop_front();
  }
  return false;
}

}  // namespace uroce::explain
