#include "transport/wire/icrc.hpp"

#include "transport/wire/inet.hpp"
#include "transport/wire/opcode.hpp"

namespace uroce::wire {
namespace {

// The CRC of the eight 0xff bytes that stand in for InfiniBand's local route header.
constexpr uint32_t after_dummy_lrh = 0x2144df1c;

// Fields that routers and switches may change count as all ones.
template <size_t IpBytes>
constexpr auto mask_with(std::initializer_list<size_t> ip_offsets) {
  CrcMask mask{};
  for (const size_t offset : ip_offsets) mask[offset] = 0xff;
  mask[IpBytes + 6] = mask[IpBytes + 7] = 0xff;  // The UDP checksum.
  mask[IpBytes + udp_bytes + 4] = 0xff;          // FECN, BECN and reserved bits.
  return mask;
}

constexpr auto ipv4_mask = mask_with<ipv4_bytes>({1, 8, 10, 11});  // TOS, TTL, checksum.
constexpr auto ipv6_mask = [] {
  auto mask = mask_with<ipv6_bytes>({1, 2, 3, 7});  // Traffic class, flow label, hop limit.
  mask[0] = 0x0f;
  return mask;
}();

bool is_ipv4(Bytes ip) { return ip[0] >> 4 == 4; }

uint32_t crc_of_start(Bytes start, const CrcWay& crc) {
  return crc.of_short(after_dummy_lrh, start, is_ipv4(start) ? ipv4_mask : ipv6_mask);
}

// The start is as short as the masks allow, which leaves a full packet's payload whole. With a step
// less, ISA-L would end in a loop that adds over a third to its time.
size_t start_of_long(Bytes covered) {
  const size_t masked = ip_header_bytes(covered) + udp_bytes + bth_bytes;
  return masked + (covered.size() - masked) % crc_step;
}

[[gnu::noinline]] uint32_t crc_of_long(Bytes covered, const CrcWay& crc) {
  const size_t start = start_of_long(covered);
  return crc.of_long(crc_of_start(covered.first(start), crc), covered.subspan(start), nullptr);
}

constexpr size_t flush_bytes = info(op::flush).header_bytes;

// The transport headers, if the packet is a Flush with nothing more. Otherwise it is empty.
Bytes flush_headers(Bytes ip) {
  const size_t bth = ip_header_bytes(ip) + udp_bytes;
  const bool is_flush = ip.size() == bth + flush_bytes + icrc_bytes && ip[bth] == op::flush;
  return is_flush ? ip.subspan(bth, flush_bytes) : Bytes();
}

uint32_t rxe_flush_icrc(Bytes ip, const CrcWay& crc) {
  return crc.of_long(compute_icrc(ip, crc), flush_headers(ip), nullptr);
}

// Gives the packet the IPv4 identification that makes up `difference` in a CRC of `covered` bytes.
bool find_identification(MutableBytes ip, uint32_t difference, size_t covered) {
  if (difference == 0 || !is_ipv4(ip)) return difference == 0;
  // The two bytes after the identification are the flags and the fragment's offset.
  const uint32_t change = change_behind(difference, covered - ipv4_id_at);
  if (change > UINT16_MAX) return false;
  set_ipv4_id(ip.data(),
              load_be16(&ip[ipv4_id_at]) ^ __builtin_bswap16(static_cast<uint16_t>(change)));
  return true;
}

}  // namespace

uint32_t compute_icrc(Bytes ip, const CrcWay& crc) {
  const Bytes covered = ip.first(ip.size() - icrc_bytes);
  return covered.size() <= longest_short_crc ? crc_of_start(covered, crc)
                                             : crc_of_long(covered, crc);
}

void fill_and_seal(MutableBytes ip, Bytes payload, const CrcWay& crc) {
  const size_t pad = -payload.size() & 3;
  const MutableBytes end = ip.last(pad + icrc_bytes);
  const MutableBytes headers = ip.first(ip.size() - payload.size() - end.size());
  uint32_t icrc = crc.of_long(crc_of_start(headers, crc), payload, &ip[headers.size()]);
  if (pad != 0) icrc = crc.of_long(icrc, end.first(pad), nullptr);
  store(&end[pad], icrc);
}

void seal_as_rxe_flush(MutableBytes ip, const CrcWay& crc) {
  store(&ip[ip.size() - icrc_bytes], rxe_flush_icrc(ip, crc));
}

bool is_rxe_flush(Bytes ip, const CrcWay& crc) {
  return !flush_headers(ip).empty() &&
         load<uint32_t>(&ip[ip.size() - icrc_bytes]) == rxe_flush_icrc(ip, crc);
}

bool fill_and_check(MutableBytes ip, Bytes datagram, const CrcWay& crc) {
  const size_t covered = ip.size() - icrc_bytes;
  const size_t headers = ip.size() - datagram.size();
  const size_t start = covered <= longest_short_crc ? covered : start_of_long(ip.first(covered));
  std::memcpy(&ip[headers], datagram.data(), start - headers);
  uint32_t computed = crc_of_start(ip.first(start), crc);
  if (start != covered)
    computed =
        crc.of_long(computed, datagram.subspan(start - headers, covered - start), &ip[start]);
  const auto icrc = load<uint32_t>(&datagram[covered - headers]);
  store(&ip[covered], icrc);
  if (computed == icrc || find_identification(ip, computed ^ icrc, covered)) return true;
  return !flush_headers(ip).empty() &&
         find_identification(ip, rxe_flush_icrc(ip, crc) ^ icrc, covered + flush_bytes);
}

}  // namespace uroce::wire
