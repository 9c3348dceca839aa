// A UDP datagram that holds several RoCEv2 packets. UDP_SEGMENT makes one, and a veth passes it on
// whole; GRO makes them too. It has one IP and one UDP header, and then segments of one size, of
// which the last may be shorter. Nothing in it gives that size, but each segment ends in the ICRC
// for the headers that it would have on a wire.
#pragma once

#include <optional>

#include "common/limits.hpp"
#include "transport/wire/crc.hpp"
#include "transport/wire/inet.hpp"

namespace uroce::wire {

// With room for any opcode's headers and the ICRC.
constexpr size_t longest_segment = limits::mtu + 64;
constexpr size_t longest_datagram_frame = ethernet_bytes + vlan_bytes + ipv6_bytes + 0xffff;

// A view of the frame that split_datagram() was given.
struct LongDatagram {
  Bytes headers;       // From the frame's start to the end of the UDP header.
  size_t ip_offset;    // In `headers`.
  Bytes held;          // The segments, as far as the frame was not cut.
  size_t total_bytes;  // Of the segments, by the headers.
  size_t segment_bytes;
  bool ids_rise;  // Each segment's IPv4 id is one above the last, and not the same.

  size_t count() const { return (total_bytes + segment_bytes - 1) / segment_bytes; }
  size_t count_held_whole() const {
    return held.size() == total_bytes ? count() : held.size() / segment_bytes;
  }
  // Of that segment as a frame of its own.
  size_t frame_bytes(size_t index) const {
    return headers.size() + std::min(segment_bytes, total_bytes - index * segment_bytes);
  }
  // Writes as much of that frame as is held, and returns how much. It has no UDP checksum.
  size_t write(size_t index, uint8_t* to) const;
};

// Where an Ethernet frame's IP header is, if its UDP datagram is for RoCEv2's port and has a
// checksum. Linux merges no others, and RDMA NICs send none.
std::optional<size_t> offset_if_mergeable(Bytes ethernet_frame);

// Finds the segments of a frame whose IP header is at `ip_offset`. The frame may be cut short.
// Gives nothing for a single packet, whatever its ICRC, or if no boundary can be found.
// `likely_bytes` is a segment size to try early. The work is linear in the frame's length.
std::optional<LongDatagram> split_datagram(Bytes frame, size_t ip_offset, size_t likely_bytes = 0,
                                           const CrcWay& crc = fastest_crc());

// For an IP packet that was not split: may that be only because too little of it is held?
bool may_hide_segments(Bytes ip);

}  // namespace uroce::wire
