// The invariant CRC that ends every RoCEv2 packet.
#pragma once

#include "transport/wire/crc.hpp"

namespace uroce::wire {

// What is known of a frame's ICRC.
enum class Icrc : uint8_t {
  unchecked,
  missing,  // The frame was made in this process, and nothing has needed its ICRC yet.
  good,
  for_rxe,  // It is a Flush, with the ICRC that rxe expects of one.
};

// The ICRC that an IP packet should end in. `ip` is the whole packet, its last four bytes
// included, with at least a BTH and no IP options. The value is stored little-endian.
uint32_t compute_icrc(Bytes ip, const CrcWay& crc = fastest_crc());

inline void seal(MutableBytes ip, const CrcWay& crc = fastest_crc()) {
  store(&ip[ip.size() - 4], compute_icrc(ip, crc));
}
// The same for a packet that has all but its payload, which is copied in as the CRC passes over it.
void fill_and_seal(MutableBytes ip, Bytes payload, const CrcWay& crc = fastest_crc());

// Linux's rxe has an ICRC of its own for a Flush: the right one, run on over the BTH, the FETH and
// the RETH a second time. It sends that one and takes no other.
void seal_as_rxe_flush(MutableBytes ip, const CrcWay& crc = fastest_crc());
bool is_rxe_flush(Bytes ip, const CrcWay& crc = fastest_crc());

// `ip` has its IP and UDP headers. Copies in all that follows them, a BTH and an ICRC at least, and
// returns whether that ICRC is right. A socket does not show IPv4's identification, so the packet
// is given the one that makes it right, if there is one. That leaves a check of 16 bits, which no
// single flipped bit passes. It is quickest if the header has the right one already.
bool fill_and_check(MutableBytes ip, Bytes datagram, const CrcWay& crc = fastest_crc());

}  // namespace uroce::wire
