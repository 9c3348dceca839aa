#include "transport/wire/icrc.hpp"

#include <isa-l/crc.h>

#include <array>

#include "transport/wire/inet.hpp"
#include "transport/wire/short_crc.hpp"

namespace uroce::wire {
namespace {

// The CRC of the eight 0xff bytes that stand in for InfiniBand's local route header.
constexpr uint32_t after_dummy_lrh = 0x2144df1c;

// Fields that routers and switches may change count as all ones.
template <size_t IpBytes>
constexpr auto mask_with(std::initializer_list<size_t> ip_offsets) {
  std::array<uint8_t, longest_short_crc> mask{};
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

const ShortCrc short_crc = short_crc_ways().back();

}  // namespace

uint32_t compute_icrc(Bytes ip) {
  constexpr size_t masked_part = 64;
  const Bytes covered = ip.first(ip.size() - icrc_bytes);
  const uint8_t* mask = ip[0] >> 4 == 4 ? ipv4_mask.data() : ipv6_mask.data();
  if (covered.size() <= longest_short_crc) return short_crc(after_dummy_lrh, covered, mask);
  const uint32_t crc = short_crc(after_dummy_lrh, covered.first(masked_part), mask);
  return crc32_gzip_refl(crc, &covered[masked_part], covered.size() - masked_part);
}

}  // namespace uroce::wire
