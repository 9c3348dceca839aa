#include "explain/input/infiniband.hpp"

#include <algorithm>

#include "transport/wire/crc.hpp"
#include "transport/wire/icrc_slips.hpp"
#include "transport/wire/inet.hpp"
#include "transport/wire/opcode.hpp"

namespace uroce::explain {
namespace {

constexpr size_t lrh_bytes = 8;
// A LID stands in the last two bytes of this address, from IPv6's prefix for what is discarded.
constexpr Ip lid_prefix{{1, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0x1b, 0x1d}};

// The sizes of the headers before the BTH.
struct Routing {
  size_t local = 0;
  size_t global = 0;

  size_t bytes() const { return local + global; }
};

Routing routing_of(const Record& record) {
  if (record.ether_type != content::infiniband) return {0, wire::grh_bytes};
  return {lrh_bytes, (record.bytes[1] & 1) != 0 ? wire::grh_bytes : 0};
}

Ip address_of_lid(const uint8_t* lid) {
  Ip address = lid_prefix;
  std::copy_n(lid, 2, &address.bytes[14]);
  return address;
}

}  // namespace

bool is_native(const Record& record) {
  return record.ether_type == content::infiniband || record.ether_type == wire::ether_type::roce_v1;
}

size_t native_size(const Record& record) {
  constexpr uint8_t has_bth = 2;
  const Bytes bytes = record.bytes;
  if (bytes.size() < lrh_bytes) return 0;
  const Routing routing = routing_of(record);
  if (bytes.size() < routing.bytes() || (routing.local != 0 && (bytes[1] & has_bth) == 0)) return 0;
  const size_t size = routing.local != 0 ? size_t{4} * (load_be16(&bytes[4]) & 0x7ff)
                                         : wire::grh_bytes + load_be16(&bytes[4]);
  return size >= routing.bytes() + wire::bth_bytes + wire::icrc_bytes && size <= UINT16_MAX ? size
                                                                                            : 0;
}

Record as_roce_v2(const Record& record, std::vector<uint8_t>& buffer) {
  const Routing routing = routing_of(record);
  const size_t size = native_size(record);
  const Bytes held = record.bytes.first(std::min(size, record.bytes.size()));
  buffer.assign(wire::ipv6_bytes + wire::udp_bytes, 0);
  buffer.insert(buffer.end(), held.begin() + static_cast<ptrdiff_t>(routing.bytes()), held.end());
  uint8_t* const ip = buffer.data();
  if (routing.local == 0) {
    std::copy_n(held.begin(), wire::grh_bytes, ip);
  } else {
    store(ip + 8, address_of_lid(&held[6]));
    store(ip + 24, address_of_lid(&held[2]));
  }
  ip[0] = static_cast<uint8_t>(0x60 | (ip[0] & 15));
  ip[6] = wire::ip_protocol::udp;
  store_be16(ip + wire::ipv6_bytes + 2, wire::roce_port);
  wire::set_lengths(ip, false, wire::ipv6_bytes + wire::udp_bytes + size - routing.bytes());

  Record translated = record;
  translated.ether_type = wire::ether_type::ipv6;
  translated.bytes = buffer;
  translated.missing = std::min(record.missing, size - held.size());
  return translated;
}

// With a GRH the whole LRH counts as ones, even where there is none. Without, only its VL does.
Objection check_native_icrc(const Record& record) {
  const Routing routing = routing_of(record);
  const Bytes packet = record.bytes.first(native_size(record));
  const size_t headers = routing.bytes() + wire::bth_bytes;
  std::array<uint8_t, lrh_bytes + wire::grh_bytes + wire::bth_bytes> masked{};
  std::ranges::copy(packet.first(headers), &masked[lrh_bytes - routing.local]);
  masked[0] |= 0xf0;
  if (routing.global != 0) {
    std::fill_n(masked.begin(), lrh_bytes, 0xff);
    store_be32(&masked[lrh_bytes], load_be32(&masked[lrh_bytes]) | 0x0fffffff);
    masked[lrh_bytes + 7] = 0xff;
  }
  const MutableBytes start = std::span(masked).first(lrh_bytes + routing.global + wire::bth_bytes);
  start[start.size() - wire::bth_bytes + 4] = 0xff;

  const auto extend = wire::fastest_crc().of_long;
  const Bytes rest = packet.subspan(headers, packet.size() - headers - wire::icrc_bytes);
  const uint32_t right = extend(extend(0, start, nullptr), rest, nullptr);
  const auto sent = load<uint32_t>(&packet[packet.size() - wire::icrc_bytes]);
  if (sent == right) return std::nullopt;
  const Reason reason = sent == 0                          ? Reason::icrc_zero
                        : sent == __builtin_bswap32(right) ? Reason::icrc_byte_swapped
                                                           : Reason::icrc_mismatch;
  return Refusal{reason, wire::shown_icrc(right), wire::shown_icrc(sent)};
}

void add_native_headers(const Record& record, Headers& headers) {
  const Routing routing = routing_of(record);
  headers.add("LRH", record.bytes.first(routing.local));
  headers.add("GRH", record.bytes.subspan(routing.local, routing.global));
}

std::string address_text(const Ip& address) {
  const uint8_t* const lid = &address.bytes[14];
  return address == address_of_lid(lid) ? "LID " + std::to_string(load_be16(lid)) : address.text();
}

}  // namespace uroce::explain
