#include "explain/input/copies.hpp"

#include <algorithm>
#include <utility>

#include "transport/wire/inet.hpp"
#include "transport/wire/opcode.hpp"

namespace uroce::explain {
namespace {

// Of the headers up to the BTH's end, but for what the network may change. The UDP checksum is
// among that, as a long datagram's segments get theirs on the way.
uint64_t key_of(Bytes headers, size_t ip_bytes) {
  std::array<uint8_t, wire::ipv6_bytes + wire::udp_bytes + wire::bth_bytes> same{};
  std::ranges::copy(headers, same.begin());
  if (ip_bytes == wire::ipv4_bytes) {
    same[1] = same[8] = same[10] = same[11] = 0;
  } else {
    same[0] &= 0xf0;
    same[1] = same[2] = same[3] = same[7] = 0;
  }
  same[ip_bytes + 6] = same[ip_bytes + 7] = same[ip_bytes + wire::udp_bytes + 4] = 0;
  return hash_of(same);
}

}  // namespace

Copies::Sender& Copies::sender_of(Bytes source, Bytes destination) {
  return senders_[(hash_of(source) * 31 + hash_of(destination)) % senders_.size()];
}

bool Copies::is_copy(const Record& record, size_t ip_bytes) {
  constexpr size_t remembered = 1U << 14;
  constexpr uint32_t nearby = 4096;
  const bool is_ipv4 = ip_bytes == wire::ipv4_bytes;
  const size_t header_bytes = ip_bytes + wire::udp_bytes + wire::bth_bytes;
  const Bytes ip = record.bytes;
  if (ip.size() < header_bytes) return false;
  const size_t stated = is_ipv4 ? load_be16(&ip[2]) : wire::ipv6_bytes + load_be16(&ip[4]);
  // A switch may end what it cuts with a checksum of its own.
  const size_t held = ip.size() - (record.was_cut_by_switch ? 4 : 0);
  const Bytes rest = ip.first(std::max(std::min(stated, held), header_bytes)).subspan(header_bytes);
  const Bytes source = is_ipv4 ? ip.subspan(12, 4) : ip.subspan(8, 16);
  const Bytes destination(source.data() + source.size(), source.size());
  Sender& sender = sender_of(source, destination);
  const Sender& peer = sender_of(destination, source);
  const uint8_t* const bth = &ip[ip_bytes + wire::udp_bytes];
  const Psn psn(load_be32(bth + 8));
  const wire::OpcodeInfo& info = wire::info(bth[0]);
  const Sighting now{record.place,   record.time, ++serial_,
                     sender.packets, rest.size(), hash_of(rest)};

  const uint64_t key = key_of(ip.first(header_bytes), ip_bytes) + record.network;
  const auto [entry, is_new] = sightings_.try_emplace(key);
  Sighting& first = entry->second;
  if (!is_new && (first.rest_digest == now.rest_digest || first.rest_bytes != now.rest_bytes)) {
    // A copy passes before anything can answer the packet, or ask for it again.
    const Latest& cause = info.is_response() ? peer.request : peer.response;
    const uint32_t distance = info.is_response() ? psn.since(cause.psn) : cause.psn.since(psn);
    const bool was_provoked =
        peer.latest_repair > first.serial || (cause.serial > first.serial && distance < nearby);
    if (is_second_sighting(first, record, sender, was_provoked)) {
      sender.copies += std::exchange(first.has_copy, true) ? 0 : 1;
      return true;
    }
  }
  first = now;
  if (sender.packets++ == 0) sender.first_time = record.time;
  const bool is_nak =
      info.carries(wire::has::aeth) && !rest.empty() && (rest[0] & wire::syndrome::kind_mask) != 0;
  if (is_nak ||
      (!info.is_response() && sender.request.serial != 0 && sender.request.psn.since(psn) < nearby))
    sender.latest_repair = serial_;
  (info.is_response() ? sender.response : sender.request) = {serial_, psn};
  if (is_new) order_.push_back(key);
  if (order_.size() > remembered) {
    sightings_.erase(order_.front());
    order_.pop_front();
  }
  return false;
}

bool Copies::is_second_sighting(const Sighting& first, const Record& record, const Sender& sender,
                                bool was_provoked) {
  constexpr Nanoseconds at_once = 50'000;
  constexpr Nanoseconds through_a_switch = 500'000;
  constexpr Nanoseconds through_a_paused_switch = 10'000'000;
  constexpr Nanoseconds through_a_host = 1'000'000'000;
  constexpr uint64_t opening_packets = 256;
  const Nanoseconds apart = std::abs(record.time - first.time);
  const bool is_elsewhere = first.place != record.place;
  if (apart >= through_a_host) return false;
  // Cooked v1 names no interface, so a VLAN or a bond and its port look alike, and only time tells.
  if (record.link == LinkType::cooked) return is_elsewhere || apart < at_once;
  if (record.link == LinkType::cooked2) return is_elsewhere;

  // A mirror doubles all of a sender's packets or none, and its first ones show which.
  const bool is_doubled = sender.copies >= 2 && sender.copies * 4 >= first.ordinal * 3;
  if (is_elsewhere) return is_doubled || !was_provoked;
  if (first.has_copy) return false;
  if (is_doubled) return apart < (was_provoked ? through_a_switch : through_a_paused_switch);
  // The first few may lack theirs, which passed before the capture began.
  const bool may_be_doubled =
      sender.copies * 2 > first.ordinal ||
      (first.ordinal < opening_packets && first.time - sender.first_time < through_a_switch);
  return may_be_doubled && !was_provoked && apart < at_once;
}

}  // namespace uroce::explain
