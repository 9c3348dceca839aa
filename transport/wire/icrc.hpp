// The invariant CRC that ends every RoCEv2 packet.
#pragma once

#include "common/bytes.hpp"

namespace uroce::wire {

struct CrcWay;

// In place of the last of crc_ways(). It changes the speed, never the result.
void use_for_icrc(const CrcWay& way);

// The ICRC that an IP packet should end in. `ip` is the whole packet, its last four bytes
// included, with at least a BTH and no IP options. The value is stored little-endian.
uint32_t compute_icrc(Bytes ip);

inline void seal(MutableBytes ip) { store(&ip[ip.size() - 4], compute_icrc(ip)); }
// The same for a packet that has all but its payload, which is copied in as the CRC passes over it.
void fill_and_seal(MutableBytes ip, Bytes payload);

}  // namespace uroce::wire
